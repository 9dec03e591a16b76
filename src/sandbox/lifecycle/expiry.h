/* expiry.h - a sandbox's time to live. */
#pragma once

#include "sandbox/core/state.h"

/* Sets record->expires from the "ttl_ms" in `args`, if there is one. 0 means never. */
MUST_USE bool expiry_read(const json_t *args, Record *record, GError **error);

/* Removes a sandbox whose time is up, or puts it to rest if it has unapplied work or a seal. */
MUST_USE bool expiry_enforce(HeldSandbox *sandbox, GError **error);
