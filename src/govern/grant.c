#include "govern/grant.h"

#include "egress/cover.h"
#include "egress/path.h"
#include "egress/route.h"

#define MAX_GRANT_SIZE (64 << 10)
#define DENIED "grant.denied"

static _Thread_local const json_t *current;

/* ENV@HOST[:PORT][/PREFIX], as a route. Its JSON must outlive it. */
static json_t *route_of_secret(const char *text)
{
    const char *at = strchr(text, '@');
    return at ? json_pack("{ss ss+ ss%}", "name", "granted", "upstream", "https://", at + 1,
                          "secret", text, (size_t)(at - text))
              : NULL;
}

static bool check_secret_form(const char *text, GError **error)
{
    g_autoptr(json_t) json = route_of_secret(text);
    EgressRoute route = { 0 };
    bool valid = json && egress_route_parse(json, &route, NULL);
    egress_route_clear(&route);
    /* It is not quoted: it may be the secret itself, typed by mistake. */
    return valid || fail(error, "token.invalid",
                         "a secret is granted by its variable and one host\n"
                         "Write ENV@HOST[:PORT][/PREFIX].");
}

static bool check_rule_form(const char *text, GError **error)
{
    EgressRule rule;
    return egress_rule_parse(text, &rule, error);
}

static bool check_path_form(const char *text, GError **error)
{
    g_autofree char *plain = g_canonicalize_filename(text, "/");
    return g_str_equal(plain, text) ||
           fail(error, "token.invalid", "cannot grant '%.200s'\nGive a plain, absolute path.",
                text);
}

static bool check_pattern_form(const char *text, GError **error)
{
    return egress_is_word(text, "._-*") ||
           fail(error, "token.invalid",
                "'%.80s' is not a pattern\nWrite a name, with * for any part of it.", text);
}

static bool check_each(const json_t *grant, const char *key, bool (*check)(const char *, GError **),
                       GError **error)
{
    g_auto(GStrv) texts = json_get_strings(grant, key);
    for (char **text = texts; *text; text++)
        if (!check(*text, error))
            return false;
    return true;
}

bool grant_check_form(const json_t *grant, GError **error)
{
    static const Field fields[] = { { "actions", FIELD_STRINGS },
                                    { "tools", FIELD_STRINGS },
                                    { "egress", FIELD_STRINGS },
                                    { "secrets", FIELD_STRINGS },
                                    { "paths", FIELD_STRINGS },
                                    { "ports", FIELD_ARRAY },
                                    { 0 } };
    if (!json_check_fields(grant, fields, error))
        return false;
    if (grant && json_dumpb(grant, NULL, 0, JSON_COMPACT) > MAX_GRANT_SIZE)
        return fail(error, "token.too_large", "the grant is over %d KiB\nUse wildcards.",
                    MAX_GRANT_SIZE >> 10);
    const json_t *ports = json_object_get(grant, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));
        if (port < 1 || port > UINT16_MAX)
            return fail(error, "token.invalid", "a port is a number from 1 to 65535\nCorrect it.");
    }
    return check_each(grant, "actions", check_pattern_form, error) &&
           check_each(grant, "tools", check_pattern_form, error) &&
           check_each(grant, "egress", check_rule_form, error) &&
           check_each(grant, "secrets", check_secret_form, error) &&
           check_each(grant, "paths", check_path_form, error);
}

/* Actions and tools only narrow what is open to every agent, so no list means all of that. */
static bool is_in_scope(const json_t *grant, const char *key, const char *name)
{
    g_auto(GStrv) patterns = json_get_strings(grant, key);
    for (char **pattern = patterns; *pattern; pattern++)
        if (g_pattern_match_simple(*pattern, name))
            return true;
    return !json_is_array(json_object_get(grant, key));
}

static bool refuse(GError **error, const char *what, const char *option, const char *value)
{
    return fail(error, DENIED,
                "this agent is not granted %s %.300s\nA person grants it with `kosa8 token new "
                "NAME %s %.300s`.",
                what, value, option, value);
}

bool grant_check_action(const json_t *grant, const char *action, GError **error)
{
    return is_in_scope(grant, "actions", action) || refuse(error, "the action", "--scope", action);
}

bool grant_check_tool(const json_t *grant, const char *tool, GError **error)
{
    return is_in_scope(grant, "tools", tool) || refuse(error, "the tool", "--tool", tool);
}

bool grant_check_path(const json_t *grant, const char *path, GError **error)
{
    g_auto(GStrv) folders = json_get_strings(grant, "paths");
    for (char **folder = folders; *folder && check_path_form(path, NULL); folder++)
        if (g_str_equal(*folder, "/") || egress_path_beneath(path, *folder))
            return true;
    return refuse(error, "the host path", "--path", path);
}

bool grant_check_port(const json_t *grant, int64_t host_port, GError **error)
{
    const json_t *ports = json_object_get(grant, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (json_integer_value(json_array_get(ports, i)) == host_port)
            return true;
    g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT, host_port);
    return refuse(error, "the host's port", "--port", text);
}

static bool secret_covers(const char *text, const EgressRoute *wanted)
{
    g_autoptr(json_t) json = route_of_secret(text);
    EgressRoute granted = { 0 };
    bool covers = json && egress_route_parse(json, &granted, NULL) &&
                  g_str_equal(granted.secret, wanted->secret) &&
                  egress_place_equal(&granted.place, &wanted->place) &&
                  (!*granted.prefix || egress_path_beneath(wanted->prefix, granted.prefix));
    egress_route_clear(&granted);
    return covers;
}

static bool check_route(const json_t *grant, const json_t *json, GError **error)
{
    g_auto(GStrv) secrets = json_get_strings(grant, "secrets");
    EgressRoute route;
    bool valid = egress_route_parse(json, &route, error), granted = false;
    for (char **secret = secrets; valid && !granted && *secret; secret++)
        granted = secret_covers(*secret, &route);
    if (valid && !granted) {
        char place[EGRESS_AUTHORITY_SIZE];
        g_autofree char *wanted = g_strconcat(
            route.secret, "@", egress_place_format(&route.place, 443, place), route.prefix, NULL);
        refuse(error, "the secret", "--secret", wanted);
    }
    egress_route_clear(&route);
    return granted;
}

bool grant_check_network(const json_t *grant, const json_t *network, GError **error)
{
    if (json_array_size(json_object_get(network, "mcp")))
        return fail(error, DENIED, "an agent cannot give a sandbox MCP servers\nAsk a person.");
    const json_t *routes = json_object_get(network, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++)
        if (!check_route(grant, json_array_get(routes, i), error))
            return false;
    /* A granted secret brings the way to its own host with it. */
    g_autoptr(json_t) rest = json_copy((json_t *)network);
    json_object_del(rest, "routes");
    g_auto(GStrv) rules = json_get_strings(grant, "egress");
    g_autofree char *beyond = egress_first_uncovered((const char *const *)rules, rest);
    return !beyond || refuse(error, "egress to", "--egress-allow", beyond);
}

const json_t *grant_current(void)
{
    return current;
}

void grant_set_current(const json_t *grant)
{
    current = grant;
}
