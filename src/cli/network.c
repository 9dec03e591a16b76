#include "cli/network.h"

#include "cli/network/host.h"
#include "cli/network/presets.h"
#include "cli/print.h"
#include "cli/secret.h"
#include "egress/settings.h"

/* Adds each rule to the list at `key`, and expands each preset. */
static bool add_rules(json_t *network, const char *key, const char *const *rules, GError **error)
{
    for (; rules && *rules; rules++) {
        EgressRule rule;
        if (**rules == '@' ? !network_preset_expand(*rules, network, error)
                           : !egress_rule_parse(*rules, &rule, error))
            return false;
        if (**rules != '@')
            json_array_append_new(network_list(network, key), json_string(rule.text));
    }
    return true;
}

/* No error here quotes the part before the '@': it may be the secret itself, typed by mistake. */
static bool add_secret(json_t *network, const char *flag, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(flag, "@", 2);
    if (g_strv_length(halves) != 2 || !egress_is_variable_name(halves[0]) || !*halves[1] ||
        !g_str_is_ascii(flag))
        return fail(
            error, "secret.invalid",
            "--secret takes the name of a variable, '@' and a host\n"
            "Write ENV@HOST[:PORT][/PREFIX][,HOST...], such as GIT_TOKEN@git.example.test.");

    json_t *routes = network_list(network, "routes");
    g_auto(GStrv) hosts = g_strsplit(halves[1], ",", -1);
    for (char **host = hosts; *host; host++) {
        json_t *json =
            json_pack("{s:o, s:s+, s:s, s:b}", "name",
                      json_sprintf("secret-%zu", json_array_size(routes) + 1), "upstream",
                      "https://", *host, "secret", halves[0], "intercept", true);
        json_array_append_new(routes, json);
        EgressRoute route;
        bool valid = egress_route_parse(json, &route, NULL);
        egress_route_clear(&route);
        if (!valid)
            return fail(error, "secret.invalid",
                        "'%s' in --secret is not a host\nWrite HOST[:PORT][/PREFIX], with no "
                        "scheme and no wildcard.",
                        *host);
    }
    return true;
}

static bool check_variables(const json_t *network, const json_t *passed, GError **error)
{
    const json_t *routes = json_object_get(network, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const char *name = json_get_string(json_array_get(routes, i), "secret");
        if (name && !secret_variable(name, error))
            return false;
        if (name && json_object_get(passed, name))
            return fail(error, "secret.invalid",
                        "%s is a secret, and would be readable in the sandbox\n"
                        "Do not also pass it with -e or --env-file; the guest gets a placeholder.",
                        name);
    }
    return true;
}

static bool has_way_out(const json_t *network)
{
    return g_strcmp0(json_get_string(network, "egress"), "any") == 0 ||
           json_array_size(json_object_get(network, "allow")) ||
           json_array_size(json_object_get(network, "downloads")) ||
           json_array_size(json_object_get(network, "routes"));
}

bool network_options_apply(const NetworkOptions *options, json_t *request, GError **error)
{
    static const NetworkOptions none = { 0 };
    options = options ? options : &none;
    const json_t *given = options->given ? options->given : json_object_get(request, "network");
    g_autoptr(json_t) network = json_is_object(given) ? json_deep_copy(given) : json_object();

    if (options->egress) {
        g_autoptr(EgressPolicy) policy = egress_policy_new(options->egress, NULL, error);
        if (!policy)
            return false;
        json_object_set_new(network, "egress", json_string(options->egress));
    }
    for (const char *const *flag = options->secrets; flag && *flag; flag++)
        if (!add_secret(network, *flag, error))
            return false;
    if (options->mcp && options->mcp[0])
        json_object_set_new(network, "mcp", json_from_strings(options->mcp));
    g_auto(GStrv) listed = json_get_strings(network, "allow");
    json_object_del(network, "allow");
    if (!check_variables(network, json_object_get(request, "env"), error) ||
        !add_rules(network, "allow", (const char *const *)listed, error) ||
        !add_rules(network, "allow", options->allow, error) ||
        (has_way_out(network) && !network_host_describe(network, error)))
        return false;
    if (json_object_size(network))
        json_object_set(request, "network", network);
    return true;
}

json_t *network_change_request(const char *const *allow, const char *const *revoke, GError **error)
{
    g_autoptr(json_t) change = json_object();
    g_autoptr(json_t) revoked = json_object();
    if (!add_rules(change, "allow", allow, error) ||
        !add_rules(revoked, "downloads", revoke, error) ||
        (has_way_out(change) && !network_host_describe(change, error)))
        return NULL;
    json_object_set(change, "revoke", network_list(revoked, "downloads"));
    return g_steal_pointer(&change);
}

bool network_send_secrets(const json_t *sandbox, GError **error)
{
    const char *name = json_get_string(sandbox, "name");
    g_auto(GStrv) missing =
        json_get_strings(json_object_get(sandbox, "network"), "missing_secrets");
    for (char **secret = missing; *secret; secret++) {
        g_autoptr(GError) failure = NULL;
        if (secret_send(name, *secret, &failure))
            continue;
        if (!error_is(failure, "secret.required")) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        print_notice("%s lacks its secret %s, which is not set here; set it and run 'kosa8 sandbox "
                     "secret %s set %s'",
                     name, *secret, name, *secret);
    }
    return true;
}
