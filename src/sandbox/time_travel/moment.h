/* moment.h - takes a snapshot of a sandbox, and returns a sandbox to one. */
#pragma once

#include "sandbox/core/state.h"

/* The moment now, or that of its suspension, with no name yet. `record` is a copy of the sandbox's,
 * which the caller then passes to moment_keep(). */
Snapshot *moment_take(HeldSandbox *sandbox, Record *record, Capture *capture, GError **error);
MUST_USE bool moment_keep(HeldSandbox *sandbox, Record *record, GError **error);
/* Both of those, for a snapshot that new sandboxes can be made from. */
Snapshot *moment_take_whole(HeldSandbox *sandbox, Capture capture, GError **error);

/* Heeds "disk_only" and "protect_work" in `args`. Returns the sandbox's description. */
json_t *moment_return_to(HeldSandbox *sandbox, const Snapshot *snapshot, const json_t *args,
                         bool drop_secrets, GError **error);
