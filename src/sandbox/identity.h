/* identity.h - what a name stands for at this moment, so that an approval can be bound to that. */
#pragma once

#include "image/image.h"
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

/* What the caller's commit of `name` is kept as. On a shared server each person has names of their
 * own, or one could replace the image that another is about to trust with secrets. */
char *image_own_name(const char *name);
/* The caller's own image of that name, or else the one that all share. */
Image *image_find(Engine *engine, const char *name, GError **error);
