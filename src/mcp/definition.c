#include "mcp/definition.h"

#include "http/syntax.h"
#include "mcp/message.h"
#include "schema/schema.h"

#define HEADER_MARK "x-mcp-header"

bool definition_name_is_valid(const char *name)
{
    size_t length = name ? strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-.") : 0;
    return length > 0 && length <= DEFINITION_MAX_NAME_LENGTH && name[length] == '\0';
}

/* No NUL in any string, and at most `depth` levels. */
static bool is_plain(json_t *value, unsigned depth) // NOLINT(misc-no-recursion)
{
    const char *key;
    size_t i;
    json_t *member;
    if (json_is_string(value))
        return strlen(json_string_value(value)) == json_string_length(value);
    json_object_foreach (value, key, member)
        if (depth == 0 || !is_plain(member, depth - 1))
            return false;
    json_array_foreach (value, i, member)
        if (depth == 0 || !is_plain(member, depth - 1))
            return false;
    return true;
}

static bool check_schema(json_t *definition, const char *key, GError **error)
{
    json_t *document = json_object_get(definition, key);
    if (document && !json_is_object(document))
        return fail(error, "definition.invalid", "its %s is not an object", key);
    g_autoptr(Schema) schema = document ? schema_compile(document, error) : NULL;
    if (document && !schema)
        g_prefix_error(error, "its %s cannot be enforced: ", key);
    return schema || !document;
}

bool definition_check(json_t *definition, GError **error)
{
    static const char *const texts[] = { "title", "description" };
    if (!definition_name_is_valid(mcp_text(definition, "name")))
        return fail(error, "definition.invalid",
                    "its name is not 1 to %d letters, digits, '_', '-' and '.'",
                    DEFINITION_MAX_NAME_LENGTH);
    if (json_dumpb(definition, NULL, 0, JSON_COMPACT) > DEFINITION_MAX_SIZE ||
        !is_plain(definition, DEFINITION_MAX_DEPTH))
        return fail(error, "definition.invalid",
                    "it is over %zu KiB or %d levels deep, or holds a NUL",
                    DEFINITION_MAX_SIZE >> 10, DEFINITION_MAX_DEPTH);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (json_object_get(definition, texts[i]) && !mcp_text(definition, texts[i]))
            return fail(error, "definition.invalid", "its %s is not text", texts[i]);
    if (g_strcmp0(mcp_text(json_object_get(definition, "inputSchema"), "type"), "object") != 0)
        return fail(error, "definition.invalid", "its inputSchema is not of type object");
    return check_schema(definition, "inputSchema", error) &&
           check_schema(definition, "outputSchema", error);
}

/* Takes the marks out of `schema`, and adds to `headers`, if given, the values that they mark. */
// NOLINTNEXTLINE(misc-no-recursion): a definition's depth is bounded
static void lift_marks(json_t *schema, const json_t *value, json_t *headers)
{
    const char *mark = mcp_text(schema, HEADER_MARK), *key;
    bool scalar = json_is_string(value) || json_is_integer(value) || json_is_boolean(value);
    if (mark && scalar && http_is_token(http_text(mark))) {
        g_autofree char *name = g_strconcat("Mcp-Param-", mark, NULL);
        g_autofree char *text =
            json_is_string(value) ? g_strdup(json_string_value(value)) : json_canonical(value);
        g_autofree char *encoded = mcp_header_encode(text);
        json_object_set_new(headers, name, json_string(encoded));
    }
    json_object_del(schema, HEADER_MARK);
    json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), key, property)
        lift_marks(property, json_object_get(value, key), headers);
}

json_t *definition_export(const json_t *definition, const char *name)
{
    json_t *exported = json_deep_copy(definition);
    json_object_set_new(exported, "name", json_string(name));
    /* The gateway relays no tasks, and an icon is a URL that the client would fetch. */
    json_object_del(exported, "execution");
    json_object_del(exported, "icons");
    lift_marks(json_object_get(exported, "inputSchema"), NULL, NULL);
    return exported;
}

json_t *definition_headers(const json_t *definition, const json_t *arguments)
{
    json_t *headers = json_pack("{ss}", "Mcp-Name", mcp_text(definition, "name"));
    g_autoptr(json_t) schema = json_deep_copy(json_object_get(definition, "inputSchema"));
    lift_marks(schema, arguments, headers);
    return headers;
}

static bool conforms(json_t *document, const json_t *value, GError **error)
{
    g_autoptr(Schema) schema = schema_compile(document, error);
    return schema && schema_validate(schema, value, error);
}

bool definition_check_arguments(const json_t *definition, const json_t *arguments, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (conforms(json_object_get(definition, "inputSchema"), arguments, &cause))
        return true;
    g_autofree char *text = error_cause(cause);
    return fail(error, "arguments.invalid", "the arguments do not fit the tool's inputSchema: %s",
                text);
}

static bool is_content(const json_t *content)
{
    for (size_t i = 0; i < json_array_size(content); i++)
        if (!mcp_text(json_array_get(content, i), "type"))
            return false;
    return !content || json_is_array(content);
}

json_t *definition_filter_result(const json_t *definition, const json_t *result, GError **error)
{
    json_t *content = json_object_get(result, "content");
    json_t *structured = json_object_get(result, "structuredContent");
    json_t *schema = json_object_get(definition, "outputSchema");
    bool failed = json_get_bool(result, "isError");
    if (!is_content(content))
        return fail_null(error, "result.denied", "the tool ran, but its result is malformed");

    /* The cause is not given, since it may quote a key that the server chose. */
    if (schema && !failed && (!structured || !conforms(schema, structured, NULL)))
        return fail_null(error, "result.denied",
                         "the tool ran, but its result is withheld, since it does not fit the "
                         "pinned outputSchema");
    return json_pack("{so sO* so*}", "content", content ? json_incref(content) : json_array(),
                     "structuredContent", failed ? NULL : structured, "isError",
                     failed ? json_true() : NULL);
}
