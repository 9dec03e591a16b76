#include "egress/names.h"

/* Bounds memory when there are many wildcard rules. */
#define MAX_CHARGED_NAMES 8192

typedef struct {
    uint32_t address;
    char *name;
} Binding;

struct EgressNames {
    GArray *bindings;    /* stalest first */
    GHashTable *charged; /* names */
    GHashTable *spent;   /* a wildcard's domain -> how many names */
};

static void binding_clear(void *binding)
{
    g_free(((Binding *)binding)->name);
}

EgressNames *egress_names_new(void)
{
    EgressNames *names = g_new(EgressNames, 1);
    names->bindings = g_array_new(false, false, sizeof(Binding));
    g_array_set_clear_func(names->bindings, binding_clear);
    names->charged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    names->spent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return names;
}

void egress_names_free(EgressNames *names)
{
    if (!names)
        return;
    g_array_unref(names->bindings);
    g_hash_table_unref(names->charged);
    g_hash_table_unref(names->spent);
    g_free(names);
}

EgressVerdict egress_names_charge(EgressNames *names, const EgressPolicy *policy, const char *name)
{
    EgressVerdict verdict = egress_judge_name(policy, name);
    if (!verdict.rule || verdict.rule->kind != EGRESS_RULE_WILDCARD ||
        g_hash_table_contains(names->charged, name))
        return verdict;

    unsigned *spent = g_hash_table_lookup(names->spent, verdict.rule->name);
    if ((spent && *spent == EGRESS_WILDCARD_BUDGET) ||
        g_hash_table_size(names->charged) == MAX_CHARGED_NAMES)
        return (EgressVerdict){ .reason = EGRESS_NAME_BUDGET, .name = name };
    if (!spent) {
        spent = g_new0(unsigned, 1);
        g_hash_table_insert(names->spent, g_strdup(verdict.rule->name), spent);
    }
    ++*spent;
    g_hash_table_add(names->charged, g_strdup(name));
    return verdict;
}

static bool find(const EgressNames *names, const char *name, uint32_t address, unsigned *ret)
{
    for (unsigned i = names->bindings->len; i-- > 0;) {
        const Binding *binding = &g_array_index(names->bindings, Binding, i);
        if (binding->address == address && g_str_equal(binding->name, name)) {
            *ret = i;
            return true;
        }
    }
    return false;
}

void egress_names_bind(EgressNames *names, const char *name, uint32_t address)
{
    Binding binding = { address, g_strdup(name) };
    unsigned replaced = 0;
    if (find(names, name, address, &replaced) || names->bindings->len == EGRESS_MAX_BINDINGS)
        g_array_remove_index(names->bindings, replaced);
    g_array_append_val(names->bindings, binding);
}

bool egress_names_bound(const EgressNames *names, const char *name, uint32_t address)
{
    unsigned index;
    return find(names, name, address, &index);
}

EgressVerdict egress_names_judge(const EgressNames *names, const EgressPolicy *policy,
                                 const EgressTarget *target)
{
    EgressTarget candidate = *target;
    EgressVerdict first = { 0 };
    for (unsigned i = names->bindings->len; i-- > 0;) {
        const Binding *binding = &g_array_index(names->bindings, Binding, i);
        if (binding->address != target->address)
            continue;
        candidate.name = binding->name;
        EgressVerdict verdict = egress_judge(policy, &candidate);
        if (verdict.reason == EGRESS_ALLOWED)
            return verdict;
        if (!first.name)
            first = verdict;
    }
    candidate.name = NULL;
    return first.name ? first : egress_judge(policy, &candidate);
}
