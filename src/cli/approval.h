/* approval.h - --request-approval and --approval, for commands that are marked `gated`.
 *
 * To ask for approval, the command is rehearsed. Its reads are made. Each other call is only
 * described by the daemon, and fails with an error that approval_was_rehearsed() knows. */
#pragma once

#include "cli/command.h"
#include "http/client.h"

/* For the parser: the options, and then their check, which begins any rehearsal. `own_key` is the
 * value of a --key that the command has for itself, or NULL. */
extern const Option approval_options[];
MUST_USE bool approval_begin(const Invocation *call, const char *own_key, GError **error);
/* For the dispatcher, after a rehearsal that met no other error: signs and writes the request. */
MUST_USE bool approval_finish(const Invocation *call, GError **error);

/* For the client: what its calls present, or NULL. */
const char *approval_presented(void);
/* For the client, before each call. False if the call must not be made. Otherwise it leaves
 * `client` fit to make it. */
MUST_USE bool approval_admit_call(ApiClient *client, const char *method, const char *path,
                                  const json_t *args, GError **error);

/* If so, the command should ask nothing and change nothing of its own. */
bool approval_is_rehearsal(void);
/* A command that makes several gated calls goes on to the next after this error. */
bool approval_was_rehearsed(const GError *error);
/* Binds a create or a fork to what the command will run there. Takes `purpose`. */
void approval_state_purpose(json_t *args, json_t *purpose);
