#include "egress/route.h"

#include "base/text.h"
#include "egress/path.h"

#define MAX_WORD_LENGTH 128
#define MAX_ROUTE_LIST 256

bool egress_place_parse(Reader text, uint16_t default_port, EgressPlace *ret)
{
    EgressPlace place = { .port = default_port };
    Reader host = text;
    if (reader_until(&text, ':', &host)) {
        char digits[sizeof "65535"];
        guint64 port;
        if (!reader_to_string(text, digits, sizeof digits) ||
            !g_ascii_string_to_unsigned(digits, 10, 1, UINT16_MAX, &port, NULL))
            return false;
        place.port = (uint16_t)port;
    }
    uint32_t address;
    bool literal = reader_to_string(host, place.name, sizeof place.name) &&
                   egress_address_parse(place.name, &address);
    if (place.port == 0 || (!literal && !egress_name_normalize(host, place.name)))
        return false;
    *ret = place;
    return true;
}

bool egress_place_equal(const EgressPlace *a, const EgressPlace *b)
{
    return a->port == b->port && g_str_equal(a->name, b->name);
}

char *egress_place_format(const EgressPlace *place, uint16_t default_port,
                          char text[static EGRESS_AUTHORITY_SIZE])
{
    if (place->port == default_port)
        g_strlcpy(text, place->name, EGRESS_AUTHORITY_SIZE);
    else
        g_snprintf(text, EGRESS_AUTHORITY_SIZE, "%s:%u", place->name, place->port);
    return text;
}

char *egress_place_rule(const EgressPlace *place)
{
    bool host = g_str_equal(place->name, EGRESS_HOST_NAME);
    return g_strdup_printf("%s:%u", host ? "host" : place->name, place->port);
}

bool egress_is_word(const char *text, const char *others)
{
    size_t length = 0;
    for (; text[length]; length++)
        if (!g_ascii_isalnum(text[length]) && !strchr(others, text[length]))
            return false;
    return length > 0 && length <= MAX_WORD_LENGTH;
}

bool egress_is_variable_name(const char *text)
{
    return egress_is_word(text, "_") && !g_ascii_isdigit(*text);
}

static bool is_normal_path(const char *path)
{
    g_autofree char *normal = egress_path_normalize(reader_of(path, strlen(path)));
    return normal && g_str_equal(normal, path);
}

static bool parse_upstream(EgressRoute *route, GError **error)
{
    Reader rest = reader_of(route->upstream, strlen(route->upstream));
    bool secure = reader_literal(&rest, "https://");
    Reader authority = rest;
    bool has_path = reader_until(&rest, '/', &authority);
    route->prefix = has_path ? g_strdup_printf("/%.*s", (int)rest.left, rest.at) : g_strdup("/");

    if (!secure || !egress_place_parse(authority, 443, &route->place) ||
        !is_normal_path(route->prefix))
        return fail(error, "route.invalid",
                    "'%s' is not an upstream\nWrite https://HOST[:PORT][/PREFIX], with one exact "
                    "host. A secret travels only over TLS.",
                    strchr(route->upstream, '@') ? "(a URL with a user)" : route->upstream);
    if (g_str_has_suffix(route->prefix, "/"))
        route->prefix[strlen(route->prefix) - 1] = '\0';
    return true;
}

static bool check_limits(const EgressRoute *route, const json_t *json, GError **error)
{
    static const char *const lists[] = { "methods", "paths" };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        const json_t *list = json_object_get(json, lists[i]);
        if (json_is_array(list) &&
            (!json_array_size(list) || json_array_size(list) > MAX_ROUTE_LIST))
            return fail(error, "route.invalid",
                        "route '%s' needs 1 to %d %s\nLeave the list out to admit all.",
                        route->name, MAX_ROUTE_LIST, lists[i]);
    }
    for (char **method = route->methods; *method; method++)
        if (!**method || (*method)[strspn(*method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")])
            return fail(error, "route.invalid",
                        "'%s' is not a method\nWrite it in capitals, such as POST.", *method);
    for (char **path = route->paths; *path; path++) {
        const char *stars = strstr(*path, "**");
        if (!is_normal_path(*path) || (stars && (stars[2] || !g_str_has_suffix(*path, "/**"))))
            return fail(error, "route.invalid",
                        "'%s' is not a path pattern\nWrite it like /v1/messages, /v1/models/* or "
                        "/v1/**, without a query.",
                        *path);
    }
    if (json_get_integer(json, "budget", 1) < 1)
        return fail(error, "route.invalid",
                    "the budget of route '%s' is below 1\nLeave it out for no limit.", route->name);
    return true;
}

static bool is_credential_header(const char *name)
{
    static const char *const reserved[] = {
        "host",
        "content-length",
        "transfer-encoding",
        "connection",
        "keep-alive",
        "upgrade",
        "te",
        "trailer",
        "expect",
        "accept-encoding",
        "proxy-authorization",
        "proxy-connection",
        NULL,
    };
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return egress_is_word(name, "-_") && !g_strv_contains(reserved, lower);
}

static bool check_words(const EgressRoute *route, GError **error)
{
    const char *variables[] = { route->secret, route->placeholder_env, route->base_url_env };
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i] && !egress_is_variable_name(variables[i]))
            return fail(error, "route.invalid",
                        "route '%s' has a malformed variable name\nGive a name such as API_KEY, "
                        "not its value.",
                        route->name);
    if (!is_credential_header(route->header))
        return fail(error, "route.invalid",
                    "a secret cannot travel in a header named '%s'\nName one such as x-api-key.",
                    route->header);
    if (!egress_is_word(route->placeholder_prefix, "-_"))
        return fail(error, "route.invalid",
                    "'%s' cannot start a placeholder\nUse letters, digits, '-' and '_'.",
                    route->placeholder_prefix);
    if (*route->base_url_suffix && !is_normal_path(route->base_url_suffix))
        return fail(error, "route.invalid", "'%s' cannot end a base URL\nWrite a path such as /v1.",
                    route->base_url_suffix);
    return true;
}

static const char *string_or(const json_t *json, const char *key, const char *fallback)
{
    const char *value = json_get_string(json, key);
    return value ? value : fallback;
}

bool egress_route_parse(const json_t *json, EgressRoute *ret, GError **error)
{
    static const Field fields[] = {
        { "name", FIELD_STRING, true },
        { "upstream", FIELD_STRING, true },
        { "secret", FIELD_STRING, true },
        { "header", FIELD_STRING },
        { "methods", FIELD_STRINGS },
        { "paths", FIELD_STRINGS },
        { "budget", FIELD_INTEGER },
        { "base_url_env", FIELD_STRING },
        { "base_url_suffix", FIELD_STRING },
        { "placeholder_env", FIELD_STRING },
        { "placeholder_prefix", FIELD_STRING },
        { "intercept", FIELD_BOOLEAN },
        { 0 },
    };
    *ret = (EgressRoute){ 0 };
    if (!json_is_object(json))
        return fail(error, "route.invalid", "a route is not an object\nSee docs/broker.md.");
    if (!json_check_fields(json, fields, error))
        return false;

    *ret = (EgressRoute){
        .name = json_get_string(json, "name"),
        .upstream = json_get_string(json, "upstream"),
        .secret = json_get_string(json, "secret"),
        .header = string_or(json, "header", "authorization"),
        .base_url_env = json_get_string(json, "base_url_env"),
        .base_url_suffix = string_or(json, "base_url_suffix", ""),
        .placeholder_env = string_or(json, "placeholder_env", json_get_string(json, "secret")),
        .placeholder_prefix = string_or(json, "placeholder_prefix", "kosa8-"),
        .methods = json_get_strings(json, "methods"),
        .paths = json_get_strings(json, "paths"),
        .budget = json_get_integer(json, "budget", -1),
        .intercept = json_get_bool(json, "intercept"),
    };
    return text_check_name("route name", ret->name, error) && parse_upstream(ret, error) &&
           check_words(ret, error) && check_limits(ret, json, error);
}

void egress_route_clear(EgressRoute *route)
{
    g_free(route->prefix);
    g_strfreev(route->methods);
    g_strfreev(route->paths);
    *route = (EgressRoute){ 0 };
}

bool egress_route_limits_paths(const EgressRoute *route)
{
    return *route->prefix || *route->paths;
}

bool egress_route_admits_method(const EgressRoute *route, const char *method)
{
    /* TRACE asks the server to send the request back, secret and all. */
    if (g_ascii_strcasecmp(method, "TRACE") == 0 || g_ascii_strcasecmp(method, "TRACK") == 0)
        return false;
    return !*route->methods || g_strv_contains((const char *const *)route->methods, method);
}

bool egress_route_admits_path(const EgressRoute *route, const char *path)
{
    const char *rest = egress_path_beneath(path, route->prefix);
    if (!rest)
        return false;
    for (char **pattern = route->paths; *pattern; pattern++)
        if (egress_path_matches(*pattern, rest))
            return true;
    return !*route->paths;
}
