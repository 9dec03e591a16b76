/* volume.h - the record of a volume: {version, id, created, labels, owner?, files?, holder?, slot?,
 * holder_name?}. `holder` is a sandbox's ID, and `files` the digest of a tar archive in gzip. */
#pragma once

#include "sandbox/mounts/volumes.h"

/* A copy, or NULL with "volume.not_found". *ret_files is a reference to what `files` names, or
 * NULL. `ret_files` may be NULL. */
json_t *volume_get(Volumes *volumes, const char *name, Layer **ret_files, GError **error);
/* A NULL record removes it. */
MUST_USE bool volume_put(Volumes *volumes, const char *name, const json_t *record, GError **error);
/* Held while one volume changes hands or is removed. It is taken after a sandbox's `operation`, and
 * never two at once. NULL with "volume.busy" if another has it for too long. */
typedef struct VolumeTurn VolumeTurn;
VolumeTurn *volume_take_turn(Volumes *volumes, const char *name, GError **error);
void volume_end_turn(VolumeTurn *turn);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VolumeTurn, volume_end_turn)
/* Whether the sandbox's owner owns the volume. */
bool volume_is_open_to(const json_t *volume, const Record *record);
