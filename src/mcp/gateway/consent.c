#include "mcp/gateway/consent.h"

#include "govern/caller.h"

bool consent_needs_signature(Engine *engine)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return policy->installed;
}

char *consent_check(Engine *engine, const char *statement, const json_t *args, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    const json_t *signature = json_object_get(args, "signature");
    if (!policy->installed)
        return g_strdup(caller_current()->name);
    if (!json_is_object(signature))
        return fail_null(error, "signature.required",
                         "under the policy, this needs a listed person's signature\n"
                         "Repeat the command with --key KEY.");
    const Person *person =
        policy_check_signer(policy, signature, PURPOSE_TOOL, statement, strlen(statement), error);
    if (person && person->auditor)
        return fail_null(error, "signer.denied", "%s is an auditor, who approves nothing",
                         person->email);
    return person ? g_strdup(person->email) : NULL;
}
