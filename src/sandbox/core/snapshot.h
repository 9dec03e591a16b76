/* snapshot.h - a moment of a sandbox: a checkpoint, a named snapshot, or the source of a fork. */
#pragma once

#include "machine/manifest.h"

/* Never changed once shared. */
typedef struct {
    char *name;  /* or a checkpoint's ID */
    char *label; /* optional */
    char *sandbox;
    int64_t created;
    Manifest *manifest;
    Layer *baseline; /* optional; see workspace/baseline.h */
    json_t *profile; /* see record.h */
    json_t *network; /* a checkpoint has none, since a rewind keeps the sandbox's */
    json_t *seal;    /* optional */
} Snapshot;

Snapshot *snapshot_new(void);
/* A copy that may be changed. */
Snapshot *snapshot_copy(const Snapshot *snapshot);
Snapshot *snapshot_ref(Snapshot *snapshot);
void snapshot_unref(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_unref)

json_t *snapshot_to_json(const Snapshot *snapshot);
/* Checks the types of a hostile object, and its manifest, but not its profile or network. */
Snapshot *snapshot_from_json(LayerStore *store, const json_t *object, GError **error);

/* Every layer that it names, each once. */
Chain *snapshot_layers(const Snapshot *snapshot);

/* Signs all of it, layers included through their digests, with the key in the state folder. */
MUST_USE bool snapshot_add_seal(Snapshot *snapshot, const char *home, GError **error);
/* Passes if there is no seal. */
MUST_USE bool snapshot_check_seal(const Snapshot *snapshot, const char *home, GError **error);
