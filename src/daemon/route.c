#include "daemon/route.h"

#define MAX_SEGMENT_LENGTH 255
#define MAX_QUERY_SIZE 4096

static const char *check_route(const Route *routes, const Route *route)
{
    if (!route_class_name(route->class))
        return "has no class";
    if (route->class != CLASS_READ && !route->action)
        return "has no audit action";
    if (route->class == CLASS_READ && !g_str_equal(route->method, "GET"))
        return "is classed as a read but is not a GET";
    if (!route->operation == !route->handler)
        return "needs exactly one of an operation and a handler";
    for (const Route *earlier = routes; earlier != route; earlier++)
        if (g_str_equal(earlier->method, route->method) && g_str_equal(earlier->path, route->path))
            return "appears twice";
    return NULL;
}

bool routes_check(const Route *routes, GError **error)
{
    for (const Route *route = routes; route->method; route++) {
        const char *fault = check_route(routes, route);
        if (fault)
            return fail(error, "route.damaged", "the route %s %s %s\nMend src/daemon/routes.c.",
                        route->method, route->path, fault);
    }
    return true;
}

const char *route_class_name(RouteClass class)
{
    switch (class) {
    case CLASS_READ:
        return "read";
    case CLASS_CONTAINED:
        return "contained";
    case CLASS_ESCALATING:
        return "escalating";
    case CLASS_DESTRUCTIVE:
        return "destructive";
    default:
        return NULL;
    }
}

typedef struct {
    Reader name, item;
} Captures;

static bool matches(const char *pattern_text, const char *path, Captures *ret)
{
    Reader pattern = reader_of(pattern_text, strlen(pattern_text));
    Reader rest = reader_of(path, strlen(path));
    *ret = (Captures){ 0 };
    while (pattern.left > 0) {
        Reader *capture = NULL;
        if (reader_literal(&pattern, "{name}"))
            capture = &ret->name;
        else if (reader_literal(&pattern, "{item}"))
            capture = &ret->item;
        uint8_t wanted, found;
        if (capture ? !reader_take(&rest, strcspn((const char *)rest.at, "/"), capture)
                    : !reader_u8(&pattern, &wanted) || !reader_u8(&rest, &found) || wanted != found)
            return false;
    }
    return rest.left == 0;
}

/* NULL for a bad escape, a NUL or anything but UTF-8. */
static char *decode(Reader text)
{
    g_autofree char *escaped = g_strndup((const char *)text.at, text.left);
    g_autofree char *decoded = g_uri_unescape_string(escaped, NULL);
    return decoded && g_utf8_validate(decoded, -1, NULL) ? g_steal_pointer(&decoded) : NULL;
}

static bool decode_capture(Reader text, char **ret, GError **error)
{
    if (!text.at)
        return true;
    *ret = decode(text);
    if (!*ret || **ret == '\0' || strlen(*ret) > MAX_SEGMENT_LENGTH)
        return fail(error, "name.invalid", "a name must be 1 to %d bytes of UTF-8 text",
                    MAX_SEGMENT_LENGTH);
    return true;
}

const Route *routes_find(const Route *routes, const char *method, const char *path, char **ret_name,
                         char **ret_item, GError **error)
{
    for (const Route *route = routes; route->method; route++) {
        Captures captures;
        if (!g_str_equal(route->method, method) || !matches(route->path, path, &captures))
            continue;
        g_autofree char *name = NULL, *item = NULL;
        if (!decode_capture(captures.name, &name, error) ||
            !decode_capture(captures.item, &item, error))
            return NULL;
        *ret_name = g_steal_pointer(&name);
        *ret_item = g_steal_pointer(&item);
        return route;
    }
    return fail_null(error, "route.not_found",
                     "the API has no route %s %.200s\nThe routes are listed in docs/api.md.",
                     method, path);
}

json_t *route_typed_value(const char *text)
{
    gint64 number;
    if (g_str_equal(text, "true") || g_str_equal(text, "false"))
        return json_boolean(text[0] == 't');
    if (g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &number, NULL))
        return json_integer(number);
    return json_string(text);
}

json_t *route_parse_query(const char *query, GError **error)
{
    Reader rest = reader_of(query, strlen(query)), pair, key_text;
    if (rest.left > MAX_QUERY_SIZE)
        return fail_null(error, "query.too_large", "the query is over %d bytes", MAX_QUERY_SIZE);
    g_autoptr(json_t) args = json_object();
    while (rest.left > 0 &&
           (reader_until(&rest, '&', &pair) || reader_take(&rest, rest.left, &pair))) {
        g_autofree char *key = reader_until(&pair, '=', &key_text) ? decode(key_text) : NULL;
        g_autofree char *value = decode(pair);
        if (!key || !value || json_object_get(args, key))
            return fail_null(error, "query.invalid",
                             "the query must be KEY=VALUE pairs in UTF-8, with no key repeated");
        json_object_set_new(args, key, route_typed_value(value));
    }
    return g_steal_pointer(&args);
}
