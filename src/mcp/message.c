#include "mcp/message.h"

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static const char *const versions[] = { MCP_MODERN_VERSION, MCP_LEGACY_VERSION, "2025-06-18",
                                        "2025-03-26",       "2024-11-05",       NULL };

bool mcp_is_legacy_version(const char *version)
{
    return version && g_strv_contains(&versions[1], version);
}

json_t *mcp_versions(void)
{
    return json_from_strings(versions);
}

json_t *mcp_implementation(void)
{
    return json_pack("{ss ss}", "name", "kosa8", "version", KOSA8_VERSION);
}

json_t *mcp_parse(Reader text, GError **error)
{
    json_error_t problem;
    json_t *value = json_loadb(text.left ? (const char *)text.at : "", text.left,
                               JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    return value ? value : fail_null(error, "json.invalid", "bad JSON: %s", problem.text);
}

const char *mcp_text(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

char *mcp_text_of_bytes(Reader bytes)
{
    return g_utf8_make_valid(bytes.left ? (const char *)bytes.at : "", (gssize)bytes.left);
}

char *mcp_line(const json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT | JSON_ENCODE_ANY);
    return g_strconcat(text, "\n", NULL);
}

json_t *rpc_request(const json_t *id, const char *method, json_t *params)
{
    return json_pack("{ss sO* ss so*}", "jsonrpc", "2.0", "id", id, "method", method, "params",
                     params);
}

json_t *rpc_result(const json_t *id, json_t *result)
{
    return json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(const json_t *id, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_pack("{ss sO* s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", valid);
}

const json_t *rpc_id(const json_t *message)
{
    const json_t *id = json_object_get(message, "id");
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

int rpc_error_code(const json_t *message)
{
    return (int)json_get_integer(json_object_get(message, "error"), "code", 0);
}

json_t *mcp_result_of_text(const char *text, bool failed)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_pack("{s[{ss ss}] so*}", "content", "type", "text", "text", valid, "isError",
                     failed ? json_true() : NULL);
}

json_t *mcp_result_of_object(json_t *object)
{
    g_autofree char *text = json_canonical(object);
    json_t *result = mcp_result_of_text(text, false);
    json_object_set_new(result, "structuredContent", object);
    return result;
}

json_t *mcp_result_of_error(const GError *error)
{
    g_autofree char *cause = error_cause(error);
    const char *fix = error_fix(error);
    g_autofree char *text = g_strdup_printf("kosa8: %s [%s]%s%s", cause, error_code(error),
                                            fix ? "\n" : "", fix ? fix : "");
    return mcp_result_of_text(text, true);
}

static bool looks_encoded(const char *text)
{
    return strlen(text) >= strlen(ENCODED_START ENCODED_END) &&
           g_str_has_prefix(text, ENCODED_START) && g_str_has_suffix(text, ENCODED_END);
}

char *mcp_header_encode(const char *text)
{
    bool plain = !looks_encoded(text) && *text != ' ' && !g_str_has_suffix(text, " ");
    for (const char *c = text; *c; c++)
        plain = plain && g_ascii_isprint(*c);
    if (plain)
        return g_strdup(text);
    g_autofree char *digits = g_base64_encode((const guchar *)text, strlen(text));
    return g_strconcat(ENCODED_START, digits, ENCODED_END, NULL);
}

char *mcp_header_decode(const char *value)
{
    if (!value || !looks_encoded(value))
        return g_strdup(value);
    g_autofree char *digits =
        g_strndup(&value[strlen(ENCODED_START)], strlen(value) - strlen(ENCODED_START ENCODED_END));
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(digits, &size);
    /* GLib skips what is not base64, so only the one true spelling is taken. */
    g_autofree char *again = g_base64_encode(bytes, size);
    return g_str_equal(again, digits) && g_utf8_validate_len((char *)bytes, size, NULL)
               ? g_strndup((char *)bytes, size)
               : NULL;
}

void mcp_lines_add(McpLines *lines, const void *bytes, size_t size)
{
    byte_queue_add(&lines->unread, bytes, size);
}

static Reader without_return(Reader line)
{
    Reader rest = line, text;
    return line.left && reader_take(&rest, line.left - 1, &text) && reader_equals(rest, "\r")
               ? text
               : line;
}

LineState mcp_lines_next(McpLines *lines, Reader *ret)
{
    for (;;) {
        Reader all = byte_queue_view(&lines->unread), rest = all, line;
        bool ended = reader_skip(&rest, lines->searched) && reader_until(&rest, '\n', &line);
        size_t size = ended ? lines->searched + line.left : all.left;
        bool skipped = lines->skipping, too_long = size > lines->max_size;
        if (!ended && !skipped && !too_long) {
            lines->searched = size;
            return LINE_NONE;
        }
        byte_queue_drop(&lines->unread, size + ended);
        lines->searched = 0;
        lines->skipping = !ended;
        if (skipped && !ended)
            return LINE_NONE;
        if (skipped)
            continue;
        if (too_long || !reader_take(&all, size, &line))
            return LINE_TOO_LONG;
        *ret = without_return(line);
        return LINE_WHOLE;
    }
}

void mcp_lines_clear(McpLines *lines)
{
    byte_queue_clear(&lines->unread);
}
