#include "mcp/record.h"

#include "http/syntax.h"
#include "mcp/definition.h"

#define MAX_HEADERS 32

/* SERVER__TOOL must split in only one way. */
bool mcp_check_server_name(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-");
    if (name[length] || length == 0 || length > MCP_MAX_SERVER_NAME_LENGTH ||
        !g_ascii_isalnum(name[0]) || !g_ascii_isalnum(name[length - 1]) ||
        strstr(name, TOOL_SEPARATOR))
        return fail(error, "name.invalid",
                    "'%.80s' cannot name an MCP server\nUse up to %d letters and digits, with '-' "
                    "or a single '_' between them.",
                    name, MCP_MAX_SERVER_NAME_LENGTH);
    return !g_str_equal(name, MCP_NATIVE_SERVER) ||
           fail(error, "name.invalid", "kosa8's own tools have that name\nChoose another.");
}

/* It is not quoted, since it may hold a key. */
static bool check_url(const char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    bool web = g_str_has_prefix(url, "https://") || g_str_has_prefix(url, "http://");
    return (web && uri && g_uri_get_host(uri) && *g_uri_get_host(uri) && !g_uri_get_userinfo(uri) &&
            g_str_is_ascii(url) && !strpbrk(url, " \t\r\n\\")) ||
           fail(error, "server.invalid",
                "that is not a server's URL\nWrite https://HOST/PATH, with no user or password.");
}

static bool check_headers(json_t *headers, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value)
        if (!http_is_token(http_text(name)) || !json_is_string(value) ||
            !http_is_value(http_text(json_string_value(value))))
            return fail(error, "server.invalid",
                        "a header's name or value is malformed\nWrite 'NAME: VALUE' on one line.");
    return json_object_size(headers) <= MAX_HEADERS ||
           fail(error, "server.invalid", "a server has at most %d headers", MAX_HEADERS);
}

bool mcp_check_way(const json_t *server, GError **error)
{
    const char *url = json_get_string(server, "url");
    json_t *headers = json_object_get(server, "headers");
    bool has_command = json_array_size(json_object_get(server, "command")) > 0;
    if (has_command == (url != NULL) || (has_command && json_object_size(headers)))
        return fail(error, "server.invalid", "a server has either a command, or a URL and headers");
    return has_command || (check_url(url, error) && check_headers(headers, error));
}

bool mcp_record_check(const json_t *record, GError **error)
{
    static const Field fields[] = {
        { "version", FIELD_INTEGER, true },
        { "id", FIELD_STRING, true },
        { "name", FIELD_STRING, true },
        { "owner", FIELD_STRING, true },
        { "sandbox", FIELD_STRING, true },
        { "sandbox_id", FIELD_STRING, true },
        { "source", FIELD_STRING },
        { "command", FIELD_STRINGS },
        { "url", FIELD_STRING },
        { "headers", FIELD_OBJECT },
        { "unprefixed", FIELD_BOOLEAN },
        { "serial", FIELD_INTEGER, true },
        { "pins", FIELD_OBJECT, true },
        { "offered", FIELD_OBJECT, true },
        { 0 },
    };
    if (json_get_integer(record, "version", 0) != MCP_RECORD_VERSION)
        return fail(error, "server.incompatible",
                    "its record is in a later format\nUpgrade kosa8.");
    return json_check_fields(record, fields, error) &&
           mcp_check_server_name(json_get_string(record, "name"), error) &&
           mcp_check_way(record, error);
}
