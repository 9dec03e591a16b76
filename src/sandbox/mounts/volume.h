/* volume.h - the record of a volume: {version, id, created, labels, owner?, files?, holder?, slot?,
 * holder_name?}. `holder` is a sandbox's ID, and `files` the digest of a tar archive in gzip. */
#pragma once

#include "sandbox/mounts/volumes.h"

/* A copy, or NULL with "volume.not_found". *ret_files is a reference to what `files` names, or
 * NULL. `ret_files` may be NULL. */
json_t *volume_get(Volumes *volumes, const char *name, Layer **ret_files, GError **error);
/* A NULL record removes it. */
MUST_USE bool volume_put(Volumes *volumes, const char *name, const json_t *record, GError **error);
/* Held while a volume changes hands or is removed. It is taken after a sandbox's `operation`. */
GMutex *volumes_handover_lock(Volumes *volumes);
/* Whether the sandbox's owner owns the volume. */
bool volume_is_open_to(const json_t *volume, const Record *record);
