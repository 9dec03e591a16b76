/* compile.c - checks a schema document, and resolves its references. */
#include "base/json_value.h"
#include "schema/checks.h"

#define MAX_SCHEMA_DEPTH 64
#define MAX_SCHEMA_NODES 20000
#define MAX_SCHEMA_PATTERNS 1000
#define MAX_URI_SIZE 2048
#define DEFAULT_BASE "https://schema.invalid/"

typedef struct {
    Schema *schema;
    GTree *named; /* schema objects, by URI or URI#anchor */
    GString *where;
    size_t depth;
    GError **error;
} Compiler;

static bool compile_schema(Compiler *compiler, const json_t *object, const char *base);

static bool refuse(const Compiler *compiler, const char *problem)
{
    return fail(compiler->error, "schema.invalid", "in the schema, %s %s",
                compiler->where->len ? compiler->where->str : "the top level", problem);
}

static int compare_text(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

/* 0 if it is neither of ours. */
static Dialect dialect_named(const char *uri)
{
    const char *rest = strstr(uri, "://");
    g_autofree char *name = rest ? g_strndup(rest, strcspn(rest, "#")) : NULL;
    if (g_strcmp0(name, "://json-schema.org/draft-07/schema") == 0)
        return DRAFT_07;
    return g_strcmp0(name, "://json-schema.org/draft/2020-12/schema") == 0 ? DRAFT_2020 : 0;
}

/* The absolute URI without its fragment, or NULL. */
static char *resolve(const char *base, const char *reference)
{
    g_autofree char *path = g_strndup(reference, strcspn(reference, "#"));
    char *uri =
        *path ? g_uri_resolve_relative(base, path, G_URI_FLAGS_ENCODED, NULL) : g_strdup(base);
    if (uri && strlen(uri) > MAX_URI_SIZE)
        g_clear_pointer(&uri, g_free);
    return uri;
}

static const char *fragment_of(const char *reference)
{
    const char *mark = strchr(reference, '#');
    return mark ? mark + 1 : "";
}

static bool register_name(Compiler *compiler, const Node *node, const char *anchor)
{
    char *name = anchor ? g_strconcat(node->base, "#", anchor, NULL) : g_strdup(node->base);
    const json_t *other = g_tree_lookup(compiler->named, name);
    g_tree_insert(compiler->named, name, (void *)node->object);
    return !other || other == node->object || refuse(compiler, "repeats an $id or an $anchor");
}

static bool compile_names(Compiler *compiler, Node *node, const char *base, bool only_ref)
{
    const char *id = only_ref ? NULL : json_get_string(node->object, "$id");
    const char *anchor = json_get_string(node->object, "$anchor");
    node->base = resolve(base, id ? id : "");
    if (!node->base)
        return refuse(compiler, "has an $id that is not a usable URI");
    if (id && *fragment_of(id)) {
        if (compiler->schema->dialect != DRAFT_07)
            return refuse(compiler, "has a fragment in its $id, where 2020-12 uses $anchor");
        anchor = fragment_of(id);
    }
    bool is_resource = node->object == compiler->schema->document || (id && *id && *id != '#');
    return (!is_resource || register_name(compiler, node, NULL)) &&
           (!anchor || register_name(compiler, node, anchor));
}

/* ECMAScript has long names for Unicode's categories, and PCRE2 only the short ones. */
static char *shorten_categories(const char *source)
{
    static const char *const names[][2] = {
        { "Letter}", "L}" },    { "Lowercase_Letter}", "Ll}" }, { "Uppercase_Letter}", "Lu}" },
        { "Number}", "N}" },    { "Decimal_Number}", "Nd}" },   { "digit}", "Nd}" },
        { "Mark}", "M}" },      { "Punctuation}", "P}" },       { "Symbol}", "S}" },
        { "Separator}", "Z}" },
    };
    GString *text = g_string_new(NULL);
    while (*source) {
        bool property = g_ascii_strncasecmp(source, "\\p{", 3) == 0;
        size_t length = property ? 3 : source[0] == '\\' && source[1] ? 2 : 1;
        g_string_append_len(text, source, (gssize)length);
        source += length;
        for (size_t i = 0; property && i < G_N_ELEMENTS(names); i++)
            if (g_str_has_prefix(source, names[i][0])) {
                g_string_append(text, names[i][1]);
                source += strlen(names[i][0]);
                break;
            }
    }
    return g_string_free(text, FALSE);
}

static bool compile_pattern(Compiler *compiler, const char *source)
{
    GTree *patterns = compiler->schema->patterns;
    if (g_tree_lookup(patterns, source))
        return true;
    if (g_tree_nnodes(patterns) == MAX_SCHEMA_PATTERNS)
        return refuse(compiler,
                      "is past the limit of " G_STRINGIFY(MAX_SCHEMA_PATTERNS) " patterns");
    g_autoptr(GError) cause = NULL;
    g_autofree char *spelled = shorten_categories(source);
    Pattern *pattern = pattern_new(spelled, PATTERN_SEARCH, &cause);
    if (!pattern) {
        g_autofree char *why = error_cause(cause);
        g_autofree char *problem = g_strconcat("cannot be used: ", why, NULL);
        return refuse(compiler, problem);
    }
    g_tree_insert(patterns, g_strdup(source), pattern);
    return true;
}

static bool are_names(const json_t *names, bool (*is_valid)(const char *))
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name || (is_valid && !is_valid(name)))
            return false;
    }
    return json_is_array(names);
}

static bool compile_argument(Compiler *compiler, Shape shape, const json_t *argument,
                             const char *base);

static bool compile_at(Compiler *compiler, const char *key, Shape shape, const json_t *argument,
                       const char *base)
{
    size_t length = compiler->where->len;
    json_pointer_append(compiler->where, key);
    bool compiled = compile_argument(compiler, shape, argument, base);
    g_string_truncate(compiler->where, length);
    return compiled;
}

static bool compile_list(Compiler *compiler, const json_t *schemas, const char *base)
{
    for (size_t i = 0; i < json_array_size(schemas); i++) {
        g_autofree char *key = g_strdup_printf("%zu", i);
        if (!compile_at(compiler, key, TAKES_SCHEMA, json_array_get(schemas, i), base))
            return false;
    }
    return json_is_array(schemas) || refuse(compiler, "must be a list of schemas");
}

static bool compile_map(Compiler *compiler, Shape shape, const json_t *map, const char *base)
{
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)map, key, member) {
        bool names = shape == TAKES_NAMES_BY_NAME ||
                     (shape == TAKES_EITHER_BY_NAME && json_is_array(member));
        if ((shape == TAKES_SCHEMA_BY_PATTERN && !compile_pattern(compiler, key)) ||
            !compile_at(compiler, key, names ? TAKES_NAMES : TAKES_SCHEMA, member, base))
            return false;
    }
    return json_is_object(map) || refuse(compiler, "must be an object");
}

static bool compile_argument(Compiler *compiler, Shape shape, const json_t *argument,
                             const char *base)
{
    const char *text = json_string_value(argument);
    double number = json_number_value(argument);
    switch (shape) {
    case TAKES_ANYTHING:
        return true;
    case TAKES_STRING:
        return text || refuse(compiler, "must be a string");
    case TAKES_BOOLEAN:
        return json_is_boolean(argument) || refuse(compiler, "must be true or false");
    case TAKES_NUMBER:
        return json_is_number(argument) || refuse(compiler, "must be a number");
    case TAKES_POSITIVE:
        return number > 0 || refuse(compiler, "must be a number above 0");
    case TAKES_COUNT:
        return (schema_is_integer(argument) && number >= 0) || refuse(compiler, "must be a count");
    case TAKES_ARRAY:
        return json_is_array(argument) || refuse(compiler, "must be a list");
    case TAKES_NAMES:
        return are_names(argument, NULL) || refuse(compiler, "must be a list of names");
    case TAKES_TYPES:
        return schema_is_type_name(text) || are_names(argument, schema_is_type_name) ||
               refuse(compiler, "must name JSON types");
    case TAKES_PATTERN:
        return text ? compile_pattern(compiler, text) : refuse(compiler, "must be a string");
    case TAKES_SCHEMA:
        return compile_schema(compiler, argument, base);
    case TAKES_SCHEMAS:
        return compile_list(compiler, argument, base);
    case TAKES_SCHEMA_OR_SCHEMAS:
        return json_is_array(argument) ? compile_list(compiler, argument, base)
                                       : compile_schema(compiler, argument, base);
    default:
        return compile_map(compiler, shape, argument, base);
    }
}

static bool check_keywords_are_known(Compiler *compiler, const json_t *object)
{
    Dialect dialect = compiler->schema->dialect;
    const char *key;
    json_t *argument;
    json_object_foreach ((json_t *)object, key, argument) {
        const Keyword *keyword = schema_keywords;
        while (keyword->name && !(keyword->dialects & dialect && g_str_equal(keyword->name, key)))
            keyword++;
        if (keyword->name || g_str_has_prefix(key, "x-"))
            continue;
        g_autofree char *problem =
            g_strdup_printf("has the keyword \"%s\", which is not supported "
                            "in %s",
                            key, dialect == DRAFT_07 ? "draft-07" : "2020-12");
        return refuse(compiler, problem);
    }
    const char *uri = json_get_string(object, "$schema");
    return !uri || dialect_named(uri) == dialect ||
           refuse(compiler, "has a \"$schema\" other than draft-07 or 2020-12, or mixes the two");
}

static bool compile_object(Compiler *compiler, Node *node, const char *base)
{
    Dialect dialect = compiler->schema->dialect;
    /* In draft-07, a reference hides all that stands beside it. */
    bool only_ref = dialect == DRAFT_07 && json_object_get(node->object, "$ref");
    if (!check_keywords_are_known(compiler, node->object) ||
        !compile_names(compiler, node, base, only_ref))
        return false;
    for (const Keyword *keyword = schema_keywords; keyword->name; keyword++) {
        const json_t *argument = json_object_get(node->object, keyword->name);
        if (!argument || !(keyword->dialects & dialect))
            continue;
        if (!compile_at(compiler, keyword->name, keyword->shape, argument, node->base))
            return false;
        if (keyword->check && (!only_ref || keyword->check == check_ref))
            g_ptr_array_add(node->keywords, (void *)keyword);
        node->needs_marks |= g_str_has_prefix(keyword->name, "unevaluated");
    }
    return true;
}

static bool compile_schema(Compiler *compiler, const json_t *object, const char *base)
{
    GHashTable *nodes = compiler->schema->nodes;
    if (json_is_boolean(object) || g_hash_table_contains(nodes, object))
        return true;
    if (!json_is_object(object))
        return refuse(compiler, "must be a schema: an object, true or false");
    if (compiler->depth == MAX_SCHEMA_DEPTH || g_hash_table_size(nodes) == MAX_SCHEMA_NODES)
        return fail(compiler->error, "schema.invalid",
                    "the schema has more than %d parts, or more than %d levels", MAX_SCHEMA_NODES,
                    MAX_SCHEMA_DEPTH);
    Node *node = g_memdup2(&(Node){ object, g_ptr_array_new() }, sizeof(Node));
    g_hash_table_insert(nodes, (void *)object, node);
    compiler->depth++;
    bool compiled = compile_object(compiler, node, base);
    compiler->depth--;
    return compiled;
}

static const json_t *find_target(const Compiler *compiler, const char *base, const char *reference)
{
    g_autofree char *uri = resolve(base, reference);
    g_autofree char *fragment = g_uri_unescape_string(fragment_of(reference), NULL);
    if (!uri || !fragment)
        return NULL;
    if (json_pointer_is_valid(fragment))
        return json_pointer_get(g_tree_lookup(compiler->named, uri), fragment);
    g_autofree char *name = g_strconcat(uri, "#", fragment, NULL);
    return g_tree_lookup(compiler->named, name);
}

static bool link_references(const Compiler *compiler)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, compiler->schema->nodes);
    for (Node *node; g_hash_table_iter_next(&each, NULL, (void **)&node);) {
        const char *reference = json_get_string(node->object, "$ref");
        if (!reference)
            continue;
        node->target = find_target(compiler, node->base, reference);
        if (!json_is_boolean(node->target) &&
            !g_hash_table_contains(compiler->schema->nodes, node->target))
            return fail(compiler->error, "schema.invalid",
                        "the \"$ref\" to %s names no schema in this document, and none is fetched",
                        reference);
    }
    return true;
}

static void node_free(void *data)
{
    Node *node = data;
    g_ptr_array_unref(node->keywords);
    g_free(node->base);
    g_free(node);
}

Schema *schema_compile(json_t *document, GError **error)
{
    const char *uri = json_get_string(document, "$schema");
    g_autoptr(Schema) schema = g_new(Schema, 1);
    *schema = (Schema){
        .document = json_incref(document),
        .dialect = uri && dialect_named(uri) == DRAFT_07 ? DRAFT_07 : DRAFT_2020,
        .nodes = g_hash_table_new_full(NULL, NULL, NULL, node_free),
        .patterns = g_tree_new_full(compare_text, NULL, g_free, (GDestroyNotify)pattern_free),
    };
    g_autoptr(GTree) named = g_tree_new_full(compare_text, NULL, g_free, NULL);
    g_autoptr(GString) where = g_string_new(NULL);
    Compiler compiler = { .schema = schema, .named = named, .where = where, .error = error };
    if (!compile_schema(&compiler, document, DEFAULT_BASE) || !link_references(&compiler))
        return NULL;
    return g_steal_pointer(&schema);
}

void schema_free(Schema *schema)
{
    if (!schema)
        return;
    g_hash_table_unref(schema->nodes);
    g_tree_unref(schema->patterns);
    json_decref(schema->document);
    g_free(schema);
}
