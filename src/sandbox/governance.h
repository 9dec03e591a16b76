/* governance.h - holds sandboxes to the policy, and to what their maker may have. */
#pragma once

#include "sandbox/core/state.h"

/* For engine_open(), once the depot is open. Fails if no daemon may run. */
MUST_USE bool governance_open(Engine *engine, GError **error);

/* Takes up a policy whose files have changed. After a failure the daemon must end. Call both with
 * no lock held, and no caller current. */
MUST_USE bool governance_refresh(Engine *engine, GError **error);
/* Puts to rest each running sandbox that the policy forbids. */
void governance_sweep(Engine *engine);

/* Every policy that has been in force here, by digest: {version, policy, signatures, root}. */
json_t *governance_history(Engine *engine, GError **error);

Operation engine_show_policy;
