/* seal.h - seals a snapshot or a checkpoint, and says so in the audit log. */
#pragma once

#include "sandbox/core/state.h"

/* The log gets a signed statement that outlives the snapshot and holds nothing sensitive, for
 * evidence packages to carry. */
MUST_USE bool seal_and_record(Engine *engine, Snapshot *snapshot, GError **error);
