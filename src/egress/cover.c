#include "egress/cover.h"

#include "egress/route.h"

#define HTTPS_PORT 443

static bool is_special(const EgressRule *rule)
{
    return rule->kind == EGRESS_RULE_HOST || rule->private_ok ||
           (rule->kind == EGRESS_RULE_RANGE &&
            egress_range_is_special(rule->address, rule->prefix));
}

static bool covers_port(const EgressRule *outer, const EgressRule *inner)
{
    /* A rule that names a port opens it for UDP too, which 80 and 443 by default are not. But
     * names never get UDP 443, and every secret's upstream is a name on 443. */
    bool by_name = inner->kind == EGRESS_RULE_NAME || inner->kind == EGRESS_RULE_WILDCARD;
    return outer->port == inner->port || (!outer->port && by_name && inner->port == HTTPS_PORT);
}

static bool covers_place(const EgressRule *outer, const EgressRule *inner)
{
    switch (inner->kind) {
    case EGRESS_RULE_HOST:
        return outer->kind == EGRESS_RULE_HOST;
    case EGRESS_RULE_RANGE:
        /* As in egress_judge(), a wide range does not name the special addresses that it spans. */
        return outer->kind == EGRESS_RULE_RANGE && outer->prefix <= inner->prefix &&
               (inner->address & egress_prefix_mask(outer->prefix)) == outer->address &&
               (is_special(outer) || !is_special(inner));
    case EGRESS_RULE_WILDCARD:
        return outer->kind == EGRESS_RULE_WILDCARD && (outer->private_ok || !inner->private_ok) &&
               (g_str_equal(outer->name, inner->name) ||
                egress_rule_matches_name(outer, inner->name));
    default:
        return (outer->private_ok || !inner->private_ok) &&
               egress_rule_matches_name(outer, inner->name);
    }
}

bool egress_rules_cover(const char *const *outer, const char *rule)
{
    if (g_str_equal(rule, EGRESS_ANY_WORD))
        return outer && g_strv_contains(outer, EGRESS_ANY_WORD);
    EgressRule inner, each;
    if (!egress_rule_parse(rule, &inner, NULL))
        return false;
    for (; outer && *outer; outer++)
        if (g_str_equal(*outer, EGRESS_ANY_WORD)
                ? !is_special(&inner)
                : egress_rule_parse(*outer, &each, NULL) && covers_place(&each, &inner) &&
                      covers_port(&each, &inner))
            return true;
    return false;
}

char *egress_rule_of_route(const json_t *json)
{
    EgressRoute route;
    char *rule = egress_route_parse(json, &route, NULL) ? egress_place_rule(&route.place)
                                                        : g_strdup("a route that is not valid");
    egress_route_clear(&route);
    return rule;
}

/* A proxy is dialled wherever its name leads, so it counts as private. */
char *egress_rule_of_proxy(const json_t *proxy)
{
    const char *text = json_get_string(proxy, "address");
    EgressPlace place;
    uint32_t address;
    if (!text || !egress_place_parse(reader_of(text, strlen(text)), 0, &place))
        return g_strdup("a proxy that is not valid");
    bool numeric = egress_address_parse(place.name, &address);
    if (numeric ? egress_address_class(address) == ADDRESS_LOOPBACK
                : g_str_equal(place.name, "localhost"))
        return g_strdup_printf("host:%u", place.port);
    return g_strdup_printf("%s%s:%u", numeric ? "" : "private:", place.name, place.port);
}

/* A route carries only TLS, so a rule without a port covers an address on 443 as well. */
static bool covers_upstream(const char *const *outer, const char *rule)
{
    const char *port = ":" G_STRINGIFY(HTTPS_PORT);
    g_autofree char *bare =
        g_str_has_suffix(rule, port) ? g_strndup(rule, strlen(rule) - strlen(port)) : NULL;
    return egress_rules_cover(outer, rule) || (bare && egress_rules_cover(outer, bare));
}

char *egress_first_uncovered(const char *const *outer, const json_t *network)
{
    static const char *const lists[] = { "allow", "downloads" };
    if (g_strcmp0(json_get_string(network, "egress"), EGRESS_ANY_WORD) == 0 &&
        !egress_rules_cover(outer, EGRESS_ANY_WORD))
        return g_strdup(EGRESS_ANY_WORD);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_auto(GStrv) rules = json_get_strings(network, lists[i]);
        for (char **rule = rules; *rule; rule++)
            if (!egress_rules_cover(outer, *rule))
                return g_strdup(*rule);
    }
    const json_t *routes = json_object_get(network, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++) {
        g_autofree char *rule = egress_rule_of_route(json_array_get(routes, i));
        if (!covers_upstream(outer, rule))
            return g_steal_pointer(&rule);
    }
    const json_t *proxy = json_object_get(network, "proxy");
    g_autofree char *rule = json_is_object(proxy) ? egress_rule_of_proxy(proxy) : NULL;
    return rule && !egress_rules_cover(outer, rule) ? g_steal_pointer(&rule) : NULL;
}
