/* token.h - bearer tokens. Only a digest of each is stored. */
#pragma once

#include "govern/caller.h"
#include "store/store.h"

#define TOKEN_DEFAULT_LIFE_MS (INT64_C(24) * 3600 * 1000)

typedef struct {
    const char *name; /* of the agent */
    int64_t life_ms;
    const json_t *grant; /* may be NULL */
    const char *role;    /* "agent", "remote" or "metrics"; NULL is the first */
} TokenRequest;

/* Returns its description, with the token itself, this once, under "token". */
json_t *token_issue(Store *store, const Caller *person, const TokenRequest *request,
                    GError **error);
/* Descriptions of those that `caller` sees, the oldest first. */
json_t *token_list(Store *store, const Caller *caller, GError **error);
/* Ends the caller's token with this ID, or all for the agent of this name. Returns their IDs. */
json_t *token_revoke(Store *store, const Caller *caller, const char *which, GError **error);

/* The ID within a token, or NULL if `text` is not one. The caller frees it. */
char *token_id_of(const char *text);

/* Each finds a token's agent and grant (a new reference, or NULL for the least), or fails with
 * "token.denied". The second is for a caller who has shown that token before. */
MUST_USE bool token_identify(Store *store, const char *token, Caller *ret, json_t **ret_grant,
                             GError **error);
MUST_USE bool token_recall(Store *store, const char *id, Caller *ret, json_t **ret_grant,
                           GError **error);
