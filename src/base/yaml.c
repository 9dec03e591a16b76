#include "base/yaml.h"

#include <yaml.h>

#include "base/text.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    size_t line; /* that a failure is reported at */
    const char *code;
    unsigned depth;
} Document;

static json_t *read_value(Document *d, const YamlShape *shape, const char *name, GError **error);

static const char *scalar_text(const Document *d)
{
    return (const char *)d->event.data.scalar.value;
}

static bool is_tagged(const yaml_event_t *event)
{
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag);
}

static bool advance(Document *d, GError **error)
{
    yaml_event_delete(&d->event);
    if (!yaml_parser_parse(&d->parser, &d->event)) {
        bool in_bytes = d->parser.error == YAML_READER_ERROR;
        d->line = in_bytes ? 1 : d->parser.problem_mark.line + 1;
        for (size_t i = 0; in_bytes && i < d->parser.problem_offset; i++)
            d->line += d->parser.input.string.start[i] == '\n';
        return fail(error, d->code,
                    "not YAML: %s\nCheck the quotes near there, and indent with spaces.",
                    d->parser.problem ? d->parser.problem : "out of memory");
    }
    d->line = d->event.start_mark.line + 1;
    if (d->event.type == YAML_ALIAS_EVENT || is_tagged(&d->event))
        return fail(error, d->code,
                    "aliases and tags are not supported\n"
                    "Write the value out, in quotes if it starts with * or !.");
    if (d->event.type == YAML_SCALAR_EVENT && strlen(scalar_text(d)) != d->event.data.scalar.length)
        return fail(error, d->code, "text cannot hold a NUL\nRemove it.");
    return true;
}

static bool at_null(const Document *d)
{
    static const char *const spellings[] = { "", "~", "null", NULL };
    return d->event.type == YAML_SCALAR_EVENT &&
           d->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           g_strv_contains(spellings, scalar_text(d));
}

/* NULL if the text is not of that type. */
static json_t *convert_scalar(const char *text, ShapeType type)
{
    gint64 number;
    if (type == SHAPE_TEXT)
        return json_string(text);
    if (type == SHAPE_INTEGER &&
        g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &number, NULL))
        return json_integer(number);
    if (type == SHAPE_BOOLEAN && g_ascii_strcasecmp(text, "true") == 0)
        return json_true();
    if (type == SHAPE_BOOLEAN && g_ascii_strcasecmp(text, "false") == 0)
        return json_false();
    return NULL;
}

static json_t *guess_scalar(const Document *d)
{
    const char *text = scalar_text(d);
    if (d->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_string(text);
    json_t *value = at_null(d) ? json_null() : convert_scalar(text, SHAPE_BOOLEAN);
    if (!value && (*text == '-' || g_ascii_isdigit(*text)))
        value = json_loads(text, JSON_DECODE_ANY, NULL);
    return value ? value : json_string(text);
}

static json_t *read_list(Document *d, const YamlShape *shape, const char *name, GError **error)
{
    g_autoptr(json_t) list = json_array();
    g_autofree char *item_name = g_strconcat("each item of ", name, NULL);
    while (advance(d, error)) {
        if (d->event.type == YAML_SEQUENCE_END_EVENT)
            return g_steal_pointer(&list);
        json_t *item = read_value(d, shape->inner, item_name, error);
        if (!item)
            return NULL;
        json_array_append_new(list, item);
    }
    return NULL;
}

static const YamlShape *find_member(const Document *d, const YamlShape *shape, GError **error)
{
    if (shape->type == SHAPE_DICTIONARY)
        return shape->inner;
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (const YamlShape *member = shape->inner; member->key; member++) {
        if (g_str_equal(member->key, scalar_text(d)))
            return member;
        g_ptr_array_add(keys, (char *)member->key);
    }
    g_ptr_array_add(keys, NULL);
    return fail_null(error, d->code, "unknown key '%.80s'\nDid you mean '%s'?", scalar_text(d),
                     text_nearest(scalar_text(d), (const char *const *)keys->pdata));
}

/* An absent value is stored as null, so that a second one is still a duplicate. */
static bool read_member(Document *d, const YamlShape *shape, json_t *object, GError **error)
{
    if (d->event.type != YAML_SCALAR_EVENT)
        return fail(error, d->code, "a key must be text\nPut it in quotes.");
    g_autofree char *key = g_strdup(scalar_text(d));
    g_autofree char *name = g_strdup_printf("'%.80s'", key);
    if (json_object_get(object, key))
        return fail(error, d->code, "duplicate key %s\nKeep one of the two.", name);
    const YamlShape *member = find_member(d, shape, error);
    if (!member || !advance(d, error))
        return false;
    bool absent = at_null(d) && (member->type != SHAPE_ANY || !*scalar_text(d));
    if (absent && member->needs_value)
        return fail(error, d->code, "%s has no value\nGive it one, or remove the key.", name);
    json_t *value = absent ? json_null() : read_value(d, member, name, error);
    return value && (json_object_set_new(object, key, value) == 0 ||
                     fail(error, d->code, "the key %s is not UTF-8", name));
}

static const YamlShape any = { .type = SHAPE_ANY };
static const YamlShape any_list = { .type = SHAPE_LIST, .inner = &any };
static const YamlShape any_mapping = { .type = SHAPE_DICTIONARY, .inner = &any };

/* Whether null is a value of this key, and not a way to leave it out. */
static bool keeps_null(const YamlShape *shape, const char *key)
{
    const YamlShape *member = shape->inner;
    while (shape->type == SHAPE_RECORD && !g_str_equal(member->key, key))
        member++;
    return member == &any || (member->type == SHAPE_ANY && member->needs_value);
}

static json_t *read_mapping(Document *d, const YamlShape *shape, GError **error)
{
    g_autoptr(json_t) object = json_object();
    size_t first_line = d->line;
    for (;;) {
        if (!advance(d, error))
            return NULL;
        if (d->event.type == YAML_MAPPING_END_EVENT)
            break;
        if (!read_member(d, shape, object, error))
            return NULL;
    }

    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value)
        if (json_is_null(value) && !keeps_null(shape, key))
            json_object_del(object, key);
    d->line = first_line;
    for (const YamlShape *row = shape->inner; shape->type == SHAPE_RECORD && row->key; row++)
        if (row->required && !json_object_get(object, row->key))
            return fail_null(error, d->code, "'%s' is missing\nAdd it.", row->key);
    return g_steal_pointer(&object);
}

static json_t *read_typed(Document *d, const YamlShape *shape, const char *name, GError **error)
{
    static const char *const wanted[] = {
        [SHAPE_TEXT] = "text",
        [SHAPE_INTEGER] = "a whole number",
        [SHAPE_BOOLEAN] = "true or false",
        [SHAPE_LIST] = "a list, such as [one, two]",
        [SHAPE_DICTIONARY] = "keys with values",
        [SHAPE_RECORD] = "keys with values",
    };
    yaml_event_type_t found = d->event.type;
    if (shape->type == SHAPE_ANY && found == YAML_SCALAR_EVENT)
        return guess_scalar(d);
    if (shape->type == SHAPE_ANY)
        shape = found == YAML_SEQUENCE_START_EVENT ? &any_list : &any_mapping;
    if (found == YAML_SEQUENCE_START_EVENT && shape->type == SHAPE_LIST)
        return read_list(d, shape, name, error);
    if (found == YAML_MAPPING_START_EVENT &&
        (shape->type == SHAPE_DICTIONARY || shape->type == SHAPE_RECORD))
        return read_mapping(d, shape, error);
    json_t *value = found == YAML_SCALAR_EVENT ? convert_scalar(scalar_text(d), shape->type) : NULL;
    if (!value)
        fail(error, d->code, "%s must be %s\n%s", name, wanted[shape->type],
             shape->type == SHAPE_TEXT ? "Put it in quotes." : "Correct it.");
    return value;
}

static json_t *read_value(Document *d, const YamlShape *shape, const char *name, GError **error)
{
    size_t first_line = d->line;
    if (d->depth == YAML_MAX_DEPTH)
        return fail_null(error, d->code, "values are nested more than %d deep\nFlatten them.",
                         YAML_MAX_DEPTH);
    d->depth++;
    g_autoptr(json_t) value = read_typed(d, shape, name, error);
    d->depth--;
    if (!value)
        return NULL;
    d->line = first_line;
    return !shape->check || shape->check(value, error) ? g_steal_pointer(&value) : NULL;
}

static bool skip(Document *d, int events, GError **error)
{
    while (events-- > 0)
        if (!advance(d, error))
            return false;
    return true;
}

static json_t *read_document(Document *d, const YamlShape *shape, GError **error)
{
    if (!skip(d, 2, error))
        return NULL;
    if (d->event.type == YAML_STREAM_END_EVENT)
        return fail_null(error, d->code, "the file is empty\nCheck that it is the right one.");
    g_autoptr(json_t) value = advance(d, error) ? read_value(d, shape, "the file", error) : NULL;
    if (!value || !skip(d, 2, error))
        return NULL;
    if (d->event.type != YAML_STREAM_END_EVENT)
        return fail_null(error, d->code, "a second document starts here\nKeep one in each file.");
    return g_steal_pointer(&value);
}

json_t *yaml_read(const char *source, const char *text, const YamlShape *shape, const char *code,
                  GError **error)
{
    Document d = { .code = code };
    if (!yaml_parser_initialize(&d.parser))
        return fail_null(error, "internal.failed", "out of memory");
    yaml_parser_set_input_string(&d.parser, (const unsigned char *)text, strlen(text));
    json_t *value = read_document(&d, shape, error);
    yaml_event_delete(&d.event);
    yaml_parser_delete(&d.parser);

    if (!value && error && *error) {
        g_autofree char *safe_source = text_escape(source, -1);
        g_prefix_error(error, "%s:%zu: ", safe_source, d.line);
        (*error)->domain = g_quark_from_string(code);
    }
    return value;
}
