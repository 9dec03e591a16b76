/* limits.h - what a policy lets a sandbox be, and what there is to say about a policy. */
#pragma once

#include "govern/policy.h"

/* `network` is a sandbox's settings, or a change to them. Fails with "policy.denied". */
MUST_USE bool policy_check_egress(const Policy *policy, const json_t *network, GError **error);

/* The key with this ID, if the policy trusts it to sign kits. Borrowed. */
const Key *policy_kit_signer(const Policy *policy, const char *id);
/* `kit` is a kit's name, or NULL for none. `signer` is the ID of a key that signed it, or NULL. */
MUST_USE bool policy_check_kit(const Policy *policy, const char *kit, const char *signer,
                               GError **error);
/* `signer` is NULL for an image that is no kit's, and empty for one that was built unsigned. */
MUST_USE bool policy_check_kit_image(const Policy *policy, const char *image, const char *signer,
                                     GError **error);

/* {serial, sha256, root?, people: [{email, keys: their IDs}], policy} */
json_t *policy_describe(const Policy *policy);

/* Fails with "policy.invalid" if the policy could not work as its author means it to. */
MUST_USE bool policy_check_sense(const Policy *policy, GError **error);
/* Things that are allowed but seldom meant, as an array of texts. */
json_t *policy_warnings(const Policy *policy);
