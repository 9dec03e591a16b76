/* identity.h - turns a peer, and what its request presents, into a caller. */
#pragma once

#include "govern/caller.h"
#include "govern/policy.h"
#include "store/store.h"

typedef struct {
    const char *authorization; /* the header, or NULL */
    const char *agent;         /* the name by which a person lowers itself to an agent, or NULL */
} Credentials;

/* `peer` is who the kernel named, or a caller that this has given before: nothing is taken on
 * trust from then, since a policy or a token may have changed. *ret_grant is a new reference, or
 * NULL, even after a failure. */
MUST_USE bool identity_resolve(const Policy *policy, Store *tokens, const Caller *peer,
                               const Credentials *shown, Caller *ret, json_t **ret_grant,
                               GError **error);
