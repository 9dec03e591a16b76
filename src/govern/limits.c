#include "govern/limits.h"

#include "egress/cover.h"

static bool lists_any(const Policy *policy)
{
    return egress_rules_cover((const char *const *)policy->permitted_egress, EGRESS_ANY_WORD);
}

/* A default that anyone could set aside with a flag would bind nobody. */
static bool forbids_any(const Policy *policy)
{
    return policy->default_egress && !g_str_equal(policy->default_egress, EGRESS_ANY_WORD) &&
           policy->approvals.escalating == 0 && !lists_any(policy);
}

bool policy_check_egress(const Policy *policy, const json_t *network, GError **error)
{
    g_autofree char *beyond =
        policy->permitted_egress
            ? egress_first_uncovered((const char *const *)policy->permitted_egress, network)
            : NULL;
    if (!beyond && forbids_any(policy) &&
        g_strcmp0(json_get_string(network, "egress"), EGRESS_ANY_WORD) == 0)
        beyond = g_strdup(EGRESS_ANY_WORD);
    return !beyond ||
           fail(error, "policy.denied",
                "the policy does not permit egress to %.300s\nSee `kosa8 policy show`. An older "
                "sandbox gives it up with `kosa8 egress SANDBOX --revoke %.300s`.",
                beyond, beyond);
}

const Key *policy_kit_signer(const Policy *policy, const char *id)
{
    if (!id || policy_denies_key(policy, id))
        return NULL;
    for (unsigned i = 0; i < policy->kit_signers->len; i++)
        if (g_str_equal(key_id(policy->kit_signers->pdata[i]), id))
            return policy->kit_signers->pdata[i];
    return policy->root && g_str_equal(key_id(policy->root), id) ? policy->root : NULL;
}

bool policy_check_kit(const Policy *policy, const char *kit, const char *signer, GError **error)
{
    return !kit || !policy->require_signed_kits || policy_kit_signer(policy, signer) ||
           fail(error, "signature.required",
                "the policy requires signed kits, and the %.80s kit has no valid signature by its "
                "trust root or kit_signers, or names another image\nHave one of them run `kosa8 "
                "kit sign`, and make the sandbox from that, with no --image.",
                kit);
}

bool policy_check_kit_image(const Policy *policy, const char *image, const char *signer,
                            GError **error)
{
    return !signer || !policy->require_signed_kits || policy_kit_signer(policy, signer) ||
           fail(error, "signature.required",
                "the policy requires signed kits, and the image %.200s was not built under a "
                "signature that it trusts\nRemove it with `kosa8 image rm`, and let a signed kit "
                "build it again.",
                image);
}

json_t *policy_describe(const Policy *policy)
{
    json_t *people = json_array();
    for (unsigned i = 0; i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        json_t *ids = json_array();
        for (unsigned k = 0; k < person->keys->len; k++)
            json_array_append_new(ids, json_string(key_id(person->keys->pdata[k])));
        json_array_append_new(people, json_pack("{ss so}", "email", person->email, "keys", ids));
    }
    return json_pack("{sI ss ss* so so}", "serial", (json_int_t)policy->serial, "sha256",
                     policy->digest, "root", policy->root ? key_id(policy->root) : NULL, "people",
                     people, "policy", json_deep_copy(policy->json));
}

bool policy_check_sense(const Policy *policy, GError **error)
{
    return g_strcmp0(policy->default_egress, EGRESS_ANY_WORD) != 0 || !policy->permitted_egress ||
           lists_any(policy) ||
           fail(error, "policy.invalid",
                "default_egress is any, which permitted_egress does not list\nChange one of them.");
}

static bool can_sign(const Policy *policy, const Person *person)
{
    for (unsigned i = 0; i < person->keys->len; i++)
        if (!policy_denies_key(policy, key_id(person->keys->pdata[i])))
            return true;
    return false;
}

json_t *policy_warnings(const Policy *policy)
{
    json_t *warnings = json_array();
    int64_t approvers = 0, others = 0;
    for (unsigned i = 0; i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        if (can_sign(policy, person))
            *(person->approver ? &approvers : &others) += !person->auditor;
        else if (person->approver)
            json_array_append_new(
                warnings, json_sprintf("%s is an approver, but has no usable key", person->email));
        if (person->auditor && !person->user)
            json_array_append_new(
                warnings, json_sprintf("%s is an auditor, but has no `user`", person->email));
    }
    int64_t needed = MAX(policy->approvals.escalating, policy->approvals.destructive);
    if (needed > 0 && approvers - (others == 0) < needed)
        json_array_append_new(warnings,
                              json_sprintf("some actions can never be approved: too few people "
                                           "have keys for a requester and %d more to approve",
                                           (int)needed));
    return warnings;
}
