/* identity.h - what a name stands for at this moment, so that an approval can be bound to that. */
#pragma once

#include "sandbox/engine.h"
#include "store/store.h"

/* `name` is as a request gives it. The caller frees the result. */
typedef char *Identify(Engine *engine, const char *name, GError **error);

Identify identify_sandbox, identify_snapshot, identify_image, identify_folder;
/* `name` is from checkpoint_reference(). */
Identify identify_checkpoint;
/* "SANDBOX/CHECKPOINT", or for NULL, the latest, "SANDBOX/(latest)". The caller frees it. */
char *checkpoint_reference(const char *sandbox, const char *checkpoint);

/* The settings that a sandbox made from this snapshot inherits, or NULL. A new reference. */
json_t *snapshot_network(Engine *engine, const char *name);

Store *engine_store(Engine *engine);
