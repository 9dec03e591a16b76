/* policy_folder.h - a folder that holds a signed policy and its trust root.
 *
 * docs/formats.md describes its files. */
#pragma once

#include "govern/policy.h"

/* An administrator's. Nothing can name another. */
#define POLICY_SYSTEM_FOLDER "/etc/kosa8"
/* A user's own, in the state folder. */
#define POLICY_HOME_FOLDER "policy"

/* Sets the policy's `root` and `signatures`, if one in that array of envelopes is the root's. */
MUST_USE bool policy_verify(Policy *policy, const json_t *signatures, const Key *root,
                            GError **error);

/* Whether anything there speaks of a policy. A folder that cannot be searched counts. */
bool policy_folder_is_used(const char *folder);
/* Differs whenever its files do. The caller frees it. */
char *policy_folder_stamp(const char *folder);

/* The verified policy. With `known_root`, a key's ID, the trust root must be that key or have been
 * handed down from it. Fails with "policy.damaged" or "policy.incompatible". */
Policy *policy_folder_load(const char *folder, const char *known_root, GError **error);

/* Refuses, as "policy.denied", to follow the policy with that serial and digest. */
MUST_USE bool policy_check_follows(const Policy *policy, int64_t serial, const char *digest,
                                   GError **error);

typedef struct {
    Policy *policy; /* gets verified */
    const json_t *signatures;
    const Key *trust; /* needed the first time; later, NULL or the root that is to hold */
    bool for_all;     /* every user may read the files */
} PolicyInstall;

/* After a failure or a crash, the folder holds the policy that it held or the new one. */
MUST_USE bool policy_folder_install(const char *folder, const PolicyInstall *install,
                                    GError **error);
