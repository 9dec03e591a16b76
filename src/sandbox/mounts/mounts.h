/* mounts.h - the volumes, bind mounts and tmpfs of a sandbox, which its profile lists.
 *
 * Each is {type, source?, target, read_only, size?, slot, for}. The guest knows it by `slot`. A
 * copy of the sandbox has another ID than `for`, and so a private copy of each named volume. */
#pragma once

#include "sandbox/core/state.h"

/* Checks the "mounts" of a create, which may be NULL, and adds them to a new record. */
MUST_USE bool mounts_settle(Engine *engine, Record *record, const json_t *wanted, GError **error);
json_t *mounts_describe(const Record *record);
/* The name of the volume that a mount stands for, or NULL. Borrowed. */
const char *mount_volume_name(const Record *record, const json_t *mount);
/* Says so in `result` if a read-only volume will not show what its writer does next. */
void mounts_add_notices(Engine *engine, const Record *record, json_t *result);

/* Mounts what the guest has not yet, and for a new sandbox makes its image's folders. */
MUST_USE bool mounts_attach(HeldSandbox *sandbox, Channel *channel, GError **error);
