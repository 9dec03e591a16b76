/* layer.h - immutable files named by their SHA-256: device state, memory, disks and images.
 *
 * A layer lives while any Layer names it. Whoever stores a digest durably must hold its Layer for
 * as long as that record exists. Any thread may use these. */
#pragma once

#include "base/error.h"

typedef struct LayerStore LayerStore;
typedef struct Layer Layer;
typedef struct LayerDraft LayerDraft;

/* The store lasts as long as the process. Drafts that a crash left are removed. */
LayerStore *layer_store_open(const char *folder, GError **error);
/* Calls `notify` whenever a layer loses its last holder. It must not use the store. */
void layer_store_watch(LayerStore *store, GDestroyNotify notify, void *data);
/* Removes the layers that nobody holds, unless `dry_run`, and returns their size. */
uint64_t layer_store_collect(LayerStore *store, bool dry_run);
/* A fresh path for a temporary file on the store's file system. */
char *layer_store_scratch_path(const LayerStore *store);
bool layer_store_holds(LayerStore *store, const char *digest);

/* NULL if `digest` is no SHA-256. The file need not exist. */
Layer *layer_named(LayerStore *store, const char *digest);
Layer *layer_ref(Layer *layer);
void layer_unref(Layer *layer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layer, layer_unref)

const char *layer_digest(const Layer *layer);
const char *layer_path(const Layer *layer);
/* 0 if the file is missing. */
uint64_t layer_size(const Layer *layer);

/* Read-only, after checking the content; the check is remembered until the file changes. */
int layer_open(Layer *layer, GError **error);
MUST_USE bool layer_verify(Layer *layer, GError **error);
GMappedFile *layer_map(Layer *layer, GError **error);

LayerDraft *layer_draft_new(LayerStore *store, GError **error);
void layer_draft_free(LayerDraft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LayerDraft, layer_draft_free)

MUST_USE bool layer_draft_add(LayerDraft *draft, const void *bytes, size_t size, GError **error);
/* The layer is durable when this returns. */
Layer *layer_draft_finish(LayerDraft *draft, GError **error);

/* From an array of Reader. It copies nothing, and hashes on another core while it writes. */
Layer *layer_from_parts(LayerStore *store, const GArray *parts, GError **error);
Layer *layer_from_bytes(LayerStore *store, const void *bytes, size_t size, GError **error);
/* Copies the file, so nobody who has it open can change the layer. */
Layer *layer_from_file(LayerStore *store, const char *path, GError **error);
