#include "broker/governed.h"

#include "base/fd.h"
#include "base/lock.h"
#include "broker/resolve.h"
#include "broker/state.h"
#include "rules/line.h"

/* Where one host has been seen. A host that moves may still answer at its old address. */
typedef struct {
    GArray *addresses;
    Deadline next_lookup;
    bool answered;
} Whereabouts;

static GMutex lock;
static RuleLayers layers;

static GMutex lookup_lock;
static GHashTable *whereabouts; /* by name */

RuleLayers governed_layers(void)
{
    LOCK_SCOPE(&lock);
    return (RuleLayers){ { rule_set_ref(layers.sets[0]), rule_set_ref(layers.sets[1]) } };
}

bool governed_host(const char *host)
{
    LOCK_SCOPE(&lock);
    return rule_layers_name_host(&layers, host);
}

bool governed_apply(const EgressSettings *settings, bool *ret_more)
{
    g_auto(RuleLayers) fresh = { 0 };
    if (!rule_layers_from_json(json_object_get(settings->json, "rules"), &fresh))
        return false;
    LOCK_SCOPE(&lock);
    *ret_more = false;
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        const EgressPlace *place;
        for (size_t i = 0; (place = rule_set_place(fresh.sets[layer], i)); i++)
            *ret_more = *ret_more || !rule_layers_name_host(&layers, place->name);
    }
    RuleLayers old = layers;
    layers = fresh;
    fresh = old;
    return true;
}

static bool has_address(const Whereabouts *known, uint32_t address)
{
    for (unsigned i = 0; i < known->addresses->len; i++)
        if (g_array_index(known->addresses, uint32_t, i) == address)
            return true;
    return false;
}

static void look_again(const EgressSettings *settings, const char *host, Whereabouts *known)
{
    Answers answers = { 0 };
    bool answered = resolve_unvetted(settings, host, &answers) != LINK_FAILED;
    known->answered = known->answered || answered;
    known->next_lookup = deadline_in(answers.count ? GOVERNED_LOOKUP_MS : GOVERNED_RETRY_MS);
    for (size_t i = 0; i < answers.count; i++)
        if (!has_address(known, answers.addresses[i]))
            g_array_prepend_val(known->addresses, answers.addresses[i]);
    g_array_set_size(known->addresses, MIN(known->addresses->len, GOVERNED_MAX_ADDRESSES));
}

static bool is_at(const EgressSettings *settings, const char *host, uint32_t address,
                  bool if_unknown)
{
    uint32_t literal = EGRESS_HOST;
    if (g_str_equal(host, EGRESS_HOST_NAME) || egress_address_parse(host, &literal))
        return address == literal;

    bool bound = state_bound(host, address);
    LOCK_SCOPE(&lookup_lock);
    if (!whereabouts)
        whereabouts = g_hash_table_new(g_str_hash, g_str_equal);
    Whereabouts *known = g_hash_table_lookup(whereabouts, host);
    if (!known) {
        known = g_new0(Whereabouts, 1);
        known->addresses = g_array_new(false, false, sizeof address);
        g_hash_table_insert(whereabouts, g_strdup(host), known);
    }
    /* A guest can push a binding out of the table, but not out of this list. */
    if (bound && !has_address(known, address) && known->addresses->len < GOVERNED_MAX_ADDRESSES)
        g_array_prepend_val(known->addresses, address);
    if (!bound && deadline_left(known->next_lookup) == 0)
        look_again(settings, host, known);
    return bound || has_address(known, address) || (if_unknown && !known->answered);
}

bool governed_address(const EgressSettings *settings, uint32_t address)
{
    g_auto(RuleLayers) now = governed_layers();
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        const EgressPlace *place;
        for (size_t i = 0; (place = rule_set_place(now.sets[layer], i)); i++)
            if (is_at(settings, place->name, address, true))
                return true;
    }
    return false;
}

bool governed_spares(const EgressSettings *settings, const char *name)
{
    const EgressRule *rule;
    for (size_t i = 0; (rule = egress_policy_rule(settings->upstreams, i)); i++)
        if (rule->kind == EGRESS_RULE_NAME && g_str_equal(rule->name, name))
            return !governed_host(name);
    return false;
}

bool governed_admits(const EgressSettings *settings, const char *host, uint32_t address)
{
    if (host && governed_host(host))
        return is_at(settings, host, address, false);
    return !governed_address(settings, address) ||
           (host && governed_spares(settings, host) && state_bound(host, address));
}
