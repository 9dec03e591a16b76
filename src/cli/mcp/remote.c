#include "cli/mcp/remote.h"

#include "cli/report.h"
#include "mcp/import.h"
#include "mcp/record.h"

#define HOST_NAME "host.kosa8.internal"
/* The only places where the broker looks for a placeholder. */
#define SECRET_PATTERN "^(?:(?i)bearer |token )?\\$\\{([A-Za-z_][A-Za-z0-9_]*)\\}$"

json_t *mcp_remote_parse_headers(const char *const *lines, GError **error)
{
    g_autoptr(json_t) headers = json_object();
    for (; *lines; lines++) {
        g_auto(GStrv) halves = g_strsplit(*lines, ":", 2);
        if (g_strv_length(halves) != 2 || json_object_get(headers, halves[0]) ||
            json_object_set_new(headers, halves[0], json_string(g_strstrip(halves[1]))) != 0)
            return fail_null(error, "usage.invalid",
                             "a header is malformed or repeated\nWrite -H 'NAME: VALUE'.");
    }
    return g_steal_pointer(&headers);
}

static bool add_route(json_t *routes, const char *upstream, const char *name, const char *value,
                      GError **error)
{
    if (!strstr(value, "${") && !import_is_secret_name(name))
        return true;
    g_autoptr(GRegex) pattern = g_regex_new(SECRET_PATTERN, G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, value, 0, &match))
        return fail(error, "secret.invalid",
                    "the header %s looks like a key, which a sandbox must not hold\nExport it, and "
                    "write '%s: Bearer ${VARIABLE}' or '%s: ${VARIABLE}', in single quotes.",
                    name, name, name);
    if (!upstream)
        return fail(error, "secret.invalid", "a key is sent only over TLS\nUse an https:// URL.");
    g_autofree char *variable = g_match_info_fetch(match, 1), *header = g_ascii_strdown(name, -1);
    json_array_append_new(routes, json_pack("{so ss ss ss sb}", "name",
                                            json_sprintf("mcp-%zu", json_array_size(routes) + 1),
                                            "upstream", upstream, "secret", variable, "header",
                                            header, "intercept", true));
    return true;
}

json_t *mcp_remote_prepare(const char *url, const json_t *headers, json_t *request, GError **error)
{
    if (json_object_size(headers))
        json_object_set(request, "headers", (json_t *)headers);
    if (!args_set_text(request, "url", url, error) || !mcp_check_way(request, error))
        return NULL;
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    const char *host = g_uri_get_host(uri);
    bool secure = g_str_has_prefix(url, "https:");
    int port = g_uri_get_port(uri) > 0 ? g_uri_get_port(uri) : secure ? 443 : 80;
    if (g_str_equal(host, "localhost") || g_str_has_prefix(host, "127."))
        return fail_null(error, "server.invalid",
                         "in its sandbox, %s is not this host\nWrite " HOST_NAME " in its place, "
                         "and add --egress-allow host:%d.",
                         host, port);
    json_object_set_new(request, "source", json_sprintf("%s://%s", g_uri_get_scheme(uri), host));

    g_autofree char *place = g_strdup_printf("%s:%d", host, port);
    g_autofree char *upstream = secure ? g_strconcat("https://", place, NULL) : NULL;
    g_autoptr(json_t) routes = json_array();
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)headers, name, value)
        if (!add_route(routes, upstream, name, json_string_value(value), error))
            return NULL;
    if (json_array_size(routes) > 1)
        return fail_null(error, "secret.invalid",
                         "the broker adds one key to a request\nGive only one such header.");
    if (json_array_size(routes))
        return json_pack("{sO}", "routes", routes);
    return g_str_equal(host, HOST_NAME) ? json_object() : json_pack("{s[s]}", "allow", place);
}
