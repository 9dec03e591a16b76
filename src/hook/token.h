/* token.h - the JWT with which an OpenShell gateway vouches for a caller. No I/O. */
#pragma once

#include "crypto/key.h"

typedef struct {
    Key *key; /* Ed25519 */
    char *issuer, *audience;
} Gateway;

/* `now` is in seconds since 1970. *ret_sandbox, which the caller frees, is the ID of a supervisor's
 * sandbox, or NULL if the gateway itself calls. Fails with "token.denied". */
MUST_USE bool gateway_check_token(const Gateway *gateway, const char *authorization, int64_t now,
                                  char **ret_sandbox, GError **error);
