#include "rules/endpoint.h"

#define REST "...}"

char *endpoint_parameter(const char *segment)
{
    if (*segment != '{' || !g_str_has_suffix(segment, "}"))
        return NULL;
    size_t end = strlen(g_str_has_suffix(segment, REST) ? REST : "}");
    return g_strndup(&segment[1], strlen(segment) - 1 - end);
}

static bool check_segments(char **segments, const char *path, GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool valid = *path == '/';
    for (char **segment = segments; valid && *segment; segment++) {
        char *name = endpoint_parameter(*segment);
        bool last = !segment[1];
        if (name)
            valid = g_hash_table_add(names, name) && egress_is_word(name, "_-") &&
                    (last || !g_str_has_suffix(*segment, REST));
        else
            valid = (last && !**segment) || (egress_is_word(*segment, "-._~!$&'()+,=:@") &&
                                             (*segment)[strspn(*segment, ".")]);
    }
    return valid || fail(error, "rules.invalid",
                         "'%.80s' is not a tool's path\nWrite one such as \"/machines/{id}\", with "
                         "no query. Each {name} is a whole segment and appears once; a final "
                         "{name...} takes the rest.",
                         path);
}

bool endpoint_parse(const char *tool, const json_t *json, Endpoint *ret, GError **error)
{
    const char *host = json_get_string(json, "host"), *path = json_get_string(json, "path");
    *ret = (Endpoint){ tool, json_get_string(json, "method"), .any_port = !strchr(host, ':') };
    g_autofree char *upper = g_ascii_strup(ret->method, -1);
    if (!egress_is_word(ret->method, "-") || !g_str_equal(upper, ret->method))
        return fail(error, "rules.invalid",
                    "'%.80s' is not an HTTP method\nWrite one in capitals, such as GET or POST.",
                    ret->method);
    if (!egress_place_parse(reader_of(host, strlen(host)), 443, &ret->place))
        return fail(error, "rules.invalid",
                    "'%.80s' is not a host\nWrite HOST or HOST:PORT, with no scheme or wildcard.",
                    host);
    ret->segments = endpoint_split_path(path);
    return check_segments(ret->segments, path, error);
}

char **endpoint_split_path(const char *path)
{
    if (*path != '/' || !path[1])
        return g_strdupv((char *[]){ "", NULL });
    return g_strsplit(&path[1], "/", -1);
}

void endpoint_clear(Endpoint *endpoint)
{
    g_clear_pointer(&endpoint->segments, g_strfreev);
}

GArray *endpoints_parse(const json_t *tools)
{
    GArray *endpoints = g_array_new(false, false, sizeof(Endpoint));
    g_array_set_clear_func(endpoints, (GDestroyNotify)endpoint_clear);
    const char *tool;
    json_t *json;
    json_object_foreach ((json_t *)tools, tool, json) {
        Endpoint endpoint;
        if (endpoint_parse(tool, json, &endpoint, NULL))
            g_array_append_val(endpoints, endpoint);
        else
            endpoint_clear(&endpoint);
    }
    return endpoints;
}

bool endpoints_overlap(const Endpoint *a, const Endpoint *b)
{
    if (!g_str_equal(a->method, b->method) || !g_str_equal(a->place.name, b->place.name) ||
        (!a->any_port && !b->any_port && a->place.port != b->place.port))
        return false;
    char **one = a->segments, **other = b->segments;
    for (; *one && *other; one++, other++) {
        if (g_str_has_suffix(*one, REST) || g_str_has_suffix(*other, REST))
            return **one && **other;
        bool open = (**one == '{' && **other) || (**other == '{' && **one);
        if (!open && g_ascii_strcasecmp(*one, *other) != 0)
            return false;
    }
    return !*one && !*other;
}

json_t *endpoint_match(const Endpoint *endpoint, const RuleRequest *request, char **segments)
{
    if (!g_str_equal(endpoint->method, request->method) ||
        !g_str_equal(endpoint->place.name, request->host) ||
        (!endpoint->any_port && endpoint->place.port != request->port))
        return NULL;
    g_autoptr(json_t) arguments = json_object();
    for (char **wanted = endpoint->segments; *wanted; wanted++, segments++) {
        g_autofree char *name = endpoint_parameter(*wanted);
        if (!*segments || (name ? !**segments : !g_str_equal(*wanted, *segments)))
            return NULL;
        bool rest = g_str_has_suffix(*wanted, REST);
        g_autofree char *value = rest ? g_strjoinv("/", segments) : g_strdup(*segments);
        if (name)
            json_object_set_new(arguments, name, json_string(value));
        if (rest)
            return g_steal_pointer(&arguments);
    }
    return *segments ? NULL : g_steal_pointer(&arguments);
}
