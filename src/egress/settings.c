#include "egress/settings.h"

#define MAX_BYPASS_ENTRIES 512

static const Field settings_fields[] = {
    { "version", FIELD_INTEGER, true },
    { "egress", FIELD_STRING, true },
    { "allow", FIELD_STRINGS },
    { "downloads", FIELD_STRINGS },
    { "routes", FIELD_ARRAY },
    { "mcp", FIELD_STRINGS },
    { "environment", FIELD_OBJECT },
    { "apt_sources", FIELD_STRING },
    { "ca_certificates", FIELD_STRING },
    { "proxy", FIELD_OBJECT },
    { "placeholders", FIELD_OBJECT },
    { "authority", FIELD_OBJECT },
    { "spent", FIELD_OBJECT },
    { "dropped_secrets", FIELD_STRINGS },
    { "rules", FIELD_ARRAY }, /* for a broker alone; see rules/line.h */
    { 0 },
};

bool egress_is_placeholder(const char *text)
{
    return text && strlen(text) >= EGRESS_MIN_PLACEHOLDER && egress_is_word(text, "-_");
}

static bool parse_routes(EgressSettings *settings, GError **error)
{
    const json_t *routes = json_object_get(settings->json, "routes");
    const json_t *placeholders = json_object_get(settings->json, "placeholders");
    if (json_array_size(routes) > EGRESS_MAX_ROUTES)
        return fail(error, "route.invalid", "there are more than %d routes\nUse fewer secrets.",
                    EGRESS_MAX_ROUTES);

    settings->routes = g_new0(EgressRoute, json_array_size(routes));
    for (size_t i = 0; i < json_array_size(routes); i++) {
        EgressRoute *route = &settings->routes[settings->route_count++];
        if (!egress_route_parse(json_array_get(routes, i), route, error))
            return false;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (g_str_equal(settings->routes[earlier].name, route->name))
                return fail(error, "route.invalid", "two routes are named '%s'\nRename one.",
                            route->name);
        route->placeholder = json_get_string(placeholders, route->secret);
        if (placeholders && !egress_is_placeholder(route->placeholder))
            return fail(error, "route.invalid",
                        "route '%s' has no usable placeholder\nShorten its placeholder_prefix.",
                        route->name);
    }
    return true;
}

static EgressPolicy *policy_of(const char *mode, GPtrArray *rules, GError **error)
{
    g_ptr_array_add(rules, NULL);
    EgressPolicy *policy = egress_policy_new(mode, (const char *const *)rules->pdata, error);
    g_ptr_array_remove_index(rules, rules->len - 1);
    return policy;
}

static void add_listed(GPtrArray *rules, const json_t *json, const char *key)
{
    const json_t *list = json_object_get(json, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        g_ptr_array_add(rules, g_strdup(json_string_value(json_array_get(list, i))));
}

static void add_upstreams(GPtrArray *rules, const EgressSettings *settings, bool intercepted)
{
    for (size_t i = 0; i < settings->route_count; i++) {
        const EgressRoute *route = &settings->routes[i];
        uint32_t address;
        /* Being an upstream is not enough to open the host or a private address. */
        bool needs_own_rule = g_str_equal(route->place.name, EGRESS_HOST_NAME) ||
                              (egress_address_parse(route->place.name, &address) &&
                               egress_address_class(address) != ADDRESS_PUBLIC);
        if (route->intercept == intercepted && !needs_own_rule)
            g_ptr_array_add(rules, egress_place_rule(&route->place));
    }
}

static bool parse_policies(EgressSettings *settings, GError **error)
{
    const char *mode = json_get_string(settings->json, "egress");
    g_autoptr(GPtrArray) downloads = g_ptr_array_new_with_free_func(g_free);
    add_listed(downloads, settings->json, "downloads");
    settings->downloads = policy_of("deny", downloads, error);
    if (!settings->downloads)
        return false;

    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(g_free);
    add_listed(rules, settings->json, "allow");
    settings->direct = policy_of(mode, rules, error);
    if (!settings->direct)
        return false;
    add_listed(rules, settings->json, "downloads");
    add_upstreams(rules, settings, true);
    settings->frames = policy_of(mode, rules, error);
    if (!settings->frames)
        return false;
    add_upstreams(rules, settings, false);
    settings->upstreams = policy_of(mode, rules, error);
    if (!settings->upstreams)
        return false;

    if (egress_policy_mode(settings->direct) == EGRESS_FAKENET &&
        (rules->len || settings->route_count || egress_settings_use_mcp(settings)))
        return fail(error, "egress.invalid",
                    "nothing leaves fakenet, so it takes no rules, secrets or MCP servers\n"
                    "Leave them out, or choose another --egress.");
    return true;
}

static bool parse_proxy(EgressSettings *settings, GError **error)
{
    static const Field fields[] = {
        { "address", FIELD_STRING, true },
        { "bypass", FIELD_STRINGS },
        { "credentials", FIELD_BOOLEAN },
        { 0 },
    };
    const json_t *json = json_object_get(settings->json, "proxy");
    if (!json_is_object(json))
        return true;
    if (!json_check_fields(json, fields, error))
        return false;

    EgressProxy *proxy = &settings->proxy;
    const char *address = json_get_string(json, "address");
    proxy->bypass = json_get_strings(json, "bypass");
    proxy->credentials = json_get_bool(json, "credentials");
    if (!egress_place_parse(reader_of(address, strlen(address)), 0, &proxy->place))
        return fail(error, "proxy.invalid", "the proxy's address is malformed\nWrite HOST:PORT.");
    if (g_strv_length(proxy->bypass) > MAX_BYPASS_ENTRIES)
        return fail(error, "proxy.invalid",
                    "more than %d hosts bypass the proxy\nShorten NO_PROXY.", MAX_BYPASS_ENTRIES);
    return true;
}

static bool check_environment(json_t *environment, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach (environment, name, value)
        if (!egress_is_variable_name(name) || !json_is_string(value))
            return fail(error, "network.invalid",
                        "'%s' in the network's environment is not a variable with a text value\n"
                        "See docs/broker.md.",
                        name);
    return true;
}

EgressSettings *egress_settings_parse(json_t *json, GError **error)
{
    if (json_get_integer(json, "version", 0) != EGRESS_SETTINGS_VERSION)
        return fail_null(error, "network.incompatible",
                         "these network settings come from another version of kosa8\n"
                         "Upgrade kosa8, then run 'kosa8 daemon stop'.");
    if (!json_check_fields(json, settings_fields, error))
        return NULL;

    g_autoptr(EgressSettings) settings = g_atomic_rc_box_new0(EgressSettings);
    const json_t *authority = json_object_get(json, "authority");
    settings->json = json_incref(json);
    settings->ca_certificates = json_get_string(json, "ca_certificates");
    settings->authority_certificate = json_get_string(authority, "certificate");
    settings->authority_key = json_get_string(authority, "key");
    if (!parse_routes(settings, error) || !parse_policies(settings, error) ||
        !parse_proxy(settings, error) ||
        !check_environment(json_object_get(json, "environment"), error))
        return NULL;
    return g_steal_pointer(&settings);
}

EgressSettings *egress_settings_ref(EgressSettings *settings)
{
    return g_atomic_rc_box_acquire(settings);
}

static void clear_settings(void *data)
{
    EgressSettings *settings = data;
    for (size_t i = 0; i < settings->route_count; i++)
        egress_route_clear(&settings->routes[i]);
    g_free(settings->routes);
    g_strfreev(settings->proxy.bypass);
    egress_policy_free(settings->direct);
    egress_policy_free(settings->downloads);
    egress_policy_free(settings->frames);
    egress_policy_free(settings->upstreams);
    json_decref(settings->json);
}

void egress_settings_unref(EgressSettings *settings)
{
    if (settings)
        g_atomic_rc_box_release_full(settings, clear_settings);
}

bool egress_settings_use_mcp(const EgressSettings *settings)
{
    return json_array_size(json_object_get(settings->json, "mcp")) > 0;
}

bool egress_settings_sealed(const EgressSettings *settings)
{
    return egress_policy_mode(settings->upstreams) == EGRESS_DENY &&
           !egress_policy_rule(settings->upstreams, 0) && settings->route_count == 0 &&
           !egress_settings_use_mcp(settings);
}

bool egress_settings_need_authority(const EgressSettings *settings)
{
    for (size_t i = 0; i < settings->route_count; i++)
        if (settings->routes[i].intercept)
            return true;
    return egress_policy_rule(settings->downloads, 0) ||
           egress_policy_mode(settings->direct) == EGRESS_FAKENET;
}

char **egress_settings_secrets(const EgressSettings *settings)
{
    char **names = g_new0(char *, settings->route_count + 2);
    size_t count = 0;
    for (size_t i = 0; i < settings->route_count; i++)
        if (!g_strv_contains((const char *const *)names, settings->routes[i].secret))
            names[count++] = g_strdup(settings->routes[i].secret);
    if (settings->proxy.credentials)
        names[count] = g_strdup(EGRESS_PROXY_SECRET);
    return names;
}

/* As curl reads NO_PROXY: a name covers its subdomains, and an address may have a prefix. */
static bool bypass_covers(const char *entry, const char *name)
{
    uint32_t address;
    EgressRule rule;
    if (g_str_equal(entry, "*"))
        return true;
    if (!egress_rule_parse(&entry[strspn(entry, "*.")], &rule, NULL))
        return false;
    if (rule.kind == EGRESS_RULE_RANGE)
        return egress_address_parse(name, &address) &&
               (address & egress_prefix_mask(rule.prefix)) == rule.address;
    g_autofree char *suffix = g_strconcat(".", rule.name, NULL);
    return g_str_equal(name, rule.name) || g_str_has_suffix(name, suffix);
}

bool egress_proxy_serves(const EgressProxy *proxy, const char *name)
{
    if (proxy->place.port == 0)
        return false;
    for (char **entry = proxy->bypass; *entry; entry++)
        if (bypass_covers(*entry, name))
            return false;
    return true;
}
