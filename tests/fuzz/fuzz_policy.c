/* A policy is parsed before its signature is checked, and an agent's request before its grant. */
#include "govern/grant.h"
#include "govern/limits.h"

static void try_as_grant_and_network(const uint8_t *bytes, size_t size)
{
    g_autoptr(json_t) json = json_parse(bytes, size, NULL);
    const json_t *grant = json_object_get(json, "grant"),
                 *network = json_object_get(json, "network");
    if (!json_is_object(grant) || !grant_check_form(grant, NULL))
        return;
    bool granted = grant_check_network(grant, network, NULL);
    g_assert_true(granted || !grant_check_network(NULL, network, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    try_as_grant_and_network(bytes, size);
    g_autofree char *text = g_strndup((const char *)bytes, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Policy) policy = policy_parse("policy", text ? text : "", &error);
    if (!policy) {
        g_assert_true(error_is(error, "policy.invalid") &&
                      g_str_has_prefix(error->message, "policy"));
        return 0;
    }
    g_autoptr(json_t) description = policy_describe(policy), warnings = policy_warnings(policy);
    g_assert_true(description && warnings);
    return 0;
}
