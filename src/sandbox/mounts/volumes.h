/* volumes.h - named volumes.
 *
 * A volume's files are on the disk of the sandbox that last started with it writable, its holder,
 * so they are saved and rewound with that. They are fetched, as an archive that the host never
 * reads, only when another sandbox needs them or the holder is removed. */
#pragma once

#include "sandbox/core/state.h"
#include "sandbox/identity.h"

/* They last as long as the process. Any thread may use them. */
Volumes *volumes_open(Depot *depot, GError **error);
/* What has been fetched of each; its count is *ret_count. */
Chain *volumes_layers(Volumes *volumes, size_t *ret_count);

/* Whether a new sandbox may name that volume. */
MUST_USE bool volumes_check_mount(const Record *record, const char *name, GError **error);
/* Makes it if it is missing. Fails if it is not the caller's. */
MUST_USE bool volumes_ensure(Engine *engine, const char *name, GError **error);
bool volumes_has_writer(Engine *engine, const char *name);

/* Brings the volume's files to the guest if they are not there, and mounts them. */
MUST_USE bool volumes_attach(HeldSandbox *sandbox, Channel *channel, const json_t *mount,
                             GError **error);
bool volumes_are_held_by(const HeldSandbox *sandbox);
/* Before its removal: takes back the volumes that it holds. */
MUST_USE bool volumes_release(HeldSandbox *sandbox, GError **error);

Identify identify_volume;
Operation volume_list, volume_create, volume_inspect, volume_remove;
