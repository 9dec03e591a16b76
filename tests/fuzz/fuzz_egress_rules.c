#include "egress/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Three processes read a policy from its canonical text, so that must mean the same each time. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(EgressPolicy) policy = egress_policy_parse(reader_of(data, size), NULL);
    if (!policy)
        return 0;
    g_autofree char *text = egress_policy_format(policy);
    g_autoptr(EgressPolicy) again = egress_policy_parse(reader_of(text, strlen(text)), NULL);
    g_assert_nonnull(again);
    const EgressRule *rule;
    for (size_t i = 0; (rule = egress_policy_rule(policy, i)); i++) {
        const EgressRule *same = egress_policy_rule(again, i);
        g_assert_cmpstr(same->name, ==, rule->name);
        g_assert_true(same->kind == rule->kind && same->private_ok == rule->private_ok &&
                      same->port == rule->port && same->address == rule->address &&
                      same->prefix == rule->prefix);
    }
    return 0;
}
