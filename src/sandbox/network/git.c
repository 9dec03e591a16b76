#include "sandbox/network/git.h"

/* Takes `key` and `value`. */
static void add_setting(json_t *environment, int *count, json_t *key, json_t *value)
{
    g_autofree char *key_name = g_strdup_printf("GIT_CONFIG_KEY_%d", *count);
    g_autofree char *value_name = g_strdup_printf("GIT_CONFIG_VALUE_%d", *count);
    json_object_set_new(environment, key_name, key);
    json_object_set_new(environment, value_name, value);
    json_object_set_new(environment, "GIT_CONFIG_COUNT", json_sprintf("%d", ++*count));
}

void git_add_environment(const EgressSettings *settings, json_t *environment)
{
    int count = 0;
    for (size_t i = 0; i < settings->route_count; i++) {
        const EgressRoute *route = &settings->routes[i];
        if (!route->intercept || g_ascii_strcasecmp(route->header, "authorization") != 0)
            continue;
        char authority[EGRESS_AUTHORITY_SIZE], host[EGRESS_AUTHORITY_SIZE];
        egress_place_format(&route->place, 443, authority);
        egress_place_format(&route->place, route->place.port, host);
        g_autoptr(json_t) rewrite = json_sprintf("url.https://%s/.insteadOf", authority);
        add_setting(environment, &count, json_incref(rewrite), json_sprintf("git@%s:", host));
        add_setting(environment, &count, json_incref(rewrite), json_sprintf("ssh://git@%s/", host));
        /* GitHub's apps insist on this name, and personal tokens go with any. */
        add_setting(environment, &count,
                    json_sprintf("credential.https://%s%s.helper", authority, route->prefix),
                    json_sprintf("!printf 'username=x-access-token\\npassword=%%s\\n' \"$%s\" #",
                                 route->placeholder_env));
    }
}
