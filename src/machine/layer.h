/* layer.h - immutable files named by their SHA-256: device state, memory, disks and images.
 *
 * A layer lives while any Layer names it. Whoever stores a digest durably must hold its Layer for
 * as long as that record exists. The digest is of the content, so encrypting a layer changes no
 * record or seal, and reading one decrypts it. Any thread may use these. */
#pragma once

#include "machine/vault/blocks.h"
#include "machine/vault/keyring.h"
#include "machine/vault/shredder.h"

typedef struct LayerStore LayerStore;
typedef struct Layer Layer;
typedef struct LayerDraft LayerDraft;

/* The store lasts as long as the process. Drafts that a crash left are removed. */
LayerStore *layer_store_open(const char *folder, GError **error);
/* The same store, but each layer made through it is encrypted before it reaches the disk. */
LayerStore *layer_store_encrypting(LayerStore *store);
Keyring *layer_store_keyring(const LayerStore *store);
Shredder *layer_store_shredder(const LayerStore *store);
/* Calls `notify` whenever a layer loses its last holder. It must not use the store. */
void layer_store_watch(LayerStore *store, GDestroyNotify notify, void *data);
/* Removes the layers that nobody holds, unless `dry_run`, and returns their size. Their keys, and
 * those marked for it, go to the shredder. */
uint64_t layer_store_collect(LayerStore *store, bool dry_run);
/* A fresh path for a temporary file on the store's file system. */
char *layer_store_scratch_path(const LayerStore *store);
/* Removes such a file: by the shredder, if the store encrypts. */
void layer_store_discard(const LayerStore *store, const char *path);
bool layer_store_holds(LayerStore *store, const char *digest);
/* Whether any file, key or copy of that layer is left. */
bool layer_store_has_trace(const LayerStore *store, const char *digest);

/* NULL if `digest` is no SHA-256. The file need not exist. */
Layer *layer_named(LayerStore *store, const char *digest);
Layer *layer_ref(Layer *layer);
void layer_unref(Layer *layer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layer, layer_unref)

const char *layer_digest(const Layer *layer);
/* Where it is while it is not encrypted. */
const char *layer_path(const Layer *layer);
/* Of its content; 0 if the file is missing. */
uint64_t layer_size(const Layer *layer);

/* Read-only, after checking the content; the check is remembered until the file changes. For an
 * encrypted layer this is a copy on disk, which is shredded once nobody has it open. */
int layer_open(Layer *layer, GError **error);
MUST_USE bool layer_verify(Layer *layer, GError **error);
/* These two put nothing decrypted on disk. */
GMappedFile *layer_map(Layer *layer, GError **error);
MUST_USE bool layer_stream(Layer *layer, BlockSink *sink, void *context, GError **error);

bool layer_is_encrypted(const Layer *layer);
/* Its plain file is shredded once no machine reads it. */
MUST_USE bool layer_encrypt(Layer *layer, GError **error);
/* Has it shredded and not merely removed, whenever its last holder goes. */
MUST_USE bool layer_mark_for_wipe(const Layer *layer, GError **error);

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
