/* The store of layers: who holds which, and removing the rest. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "crypto/digest.h"
#include "crypto/random.h"
#include "machine/layer_internal.h"

LayerStore *layer_store_open(const char *folder, GError **error)
{
    g_autofree char *drafts = g_build_filename(folder, "drafts", NULL);
    g_autofree char *condemned = g_build_filename(folder, "shred", NULL);
    Shredder *shredder = shredder_open(condemned, error);
    if (!shredder)
        return NULL;
    if (!shredder_take(shredder, drafts, "draft", NULL))
        path_remove(drafts, NULL);
    if (!folder_make(drafts, error))
        return NULL;

    g_autofree char *parent = g_path_get_dirname(folder);
    g_autofree char *master = g_build_filename(parent, "keys", "master", NULL);
    Shelf *shelf = g_new(Shelf, 1);
    *shelf = (Shelf){ .plain = { shelf, false },
                      .encrypting = { shelf, true },
                      .folder = g_strdup(folder),
                      .drafts = g_steal_pointer(&drafts),
                      .keys = g_build_filename(folder, "keys", NULL),
                      .marks = g_build_filename(folder, "wipe", NULL),
                      .shredder = shredder,
                      .held = g_hash_table_new(g_str_hash, g_str_equal) };
    shelf->keyring = keyring_new(shelf->keys, master);
    return &shelf->plain;
}

LayerStore *layer_store_encrypting(LayerStore *store)
{
    return &store->shelf->encrypting;
}

Keyring *layer_store_keyring(const LayerStore *store)
{
    return store->shelf->keyring;
}

Shredder *layer_store_shredder(const LayerStore *store)
{
    return store->shelf->shredder;
}

void layer_store_watch(LayerStore *store, GDestroyNotify notify, void *data)
{
    Shelf *shelf = store->shelf;
    LOCK_SCOPE(&shelf->lock);
    shelf->notify = notify;
    shelf->notify_data = data;
}

char *layer_store_scratch_path(const LayerStore *store)
{
    g_autofree char *name = random_hex(12);
    return g_build_filename(store->shelf->drafts, name, NULL);
}

void layer_store_discard(const LayerStore *store, const char *path)
{
    if (!store->encrypts || !shredder_take(store->shelf->shredder, path, "draft", NULL))
        unlink(path);
}

bool layer_store_holds(LayerStore *store, const char *digest)
{
    LOCK_SCOPE(&store->shelf->lock);
    return g_hash_table_contains(store->shelf->held, digest);
}

static bool is_marked(const Shelf *shelf, const char *digest)
{
    g_autofree char *mark = g_build_filename(shelf->marks, digest, NULL);
    return access(mark, F_OK) == 0;
}

static uint64_t collect_one(Shelf *shelf, const char *path, const char *digest, bool dry_run)
{
    /* Kept open past the unlink, so that the slow freeing of blocks happens outside the lock. */
    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    LOCK_SCOPE(&shelf->lock);
    if (g_hash_table_contains(shelf->held, digest))
        return 0;
    bool shreds = g_str_has_prefix(path, shelf->keys) || is_marked(shelf, digest);
    bool gone =
        dry_run || (shreds ? shredder_take(shelf->shredder, path, digest, NULL) : !unlink(path));
    return gone ? (uint64_t)status.st_size : 0;
}

static uint64_t collect_folder(LayerStore *store, const char *folder, bool dry_run)
{
    uint64_t total = 0;
    g_auto(GStrv) names = folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *digest = g_strndup(*name, DIGEST_HEX_LENGTH);
        if (!digest_is_hex(digest) || layer_store_holds(store, digest))
            continue;
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        total += collect_one(store->shelf, path, digest, dry_run);
    }
    return total;
}

static bool has_files(const Shelf *shelf, const char *digest)
{
    g_autofree char *plain = g_build_filename(shelf->folder, digest, NULL);
    g_autofree char *encrypted = g_strconcat(plain, LAYER_ENCRYPTED_SUFFIX, NULL);
    g_autofree char *key = g_build_filename(shelf->keys, digest, NULL);
    return access(plain, F_OK) == 0 || access(encrypted, F_OK) == 0 || access(key, F_OK) == 0;
}

/* A held layer's mark may be half made, under a temporary name that starts with its digest. */
static void remove_spent_marks(LayerStore *store)
{
    const Shelf *shelf = store->shelf;
    g_auto(GStrv) names = folder_list(shelf->marks);
    for (char **name = names; *name; name++) {
        g_autofree char *mark = g_build_filename(shelf->marks, *name, NULL);
        g_autofree char *digest = g_strndup(*name, DIGEST_HEX_LENGTH);
        if (!layer_store_holds(store, digest) && !has_files(shelf, *name))
            unlink(mark);
    }
}

uint64_t layer_store_collect(LayerStore *store, bool dry_run)
{
    uint64_t total = collect_folder(store, store->shelf->keys, dry_run);
    total += collect_folder(store, store->shelf->folder, dry_run);
    if (!dry_run)
        remove_spent_marks(store);
    return total;
}

bool layer_store_has_trace(const LayerStore *store, const char *digest)
{
    return has_files(store->shelf, digest) || shredder_has(store->shelf->shredder, digest);
}

bool layer_mark_for_wipe(const Layer *layer, GError **error)
{
    g_autofree char *mark = g_build_filename(layer->shelf->marks, layer->digest, NULL);
    return folder_make(layer->shelf->marks, error) && file_replace(mark, "", 0, error);
}

Layer *layer_named(LayerStore *store, const char *digest)
{
    if (!digest_is_hex(digest))
        return NULL;
    Shelf *shelf = store->shelf;
    LOCK_SCOPE(&shelf->lock);
    Layer *layer = g_hash_table_lookup(shelf->held, digest);
    if (!layer) {
        layer = g_new0(Layer, 1);
        layer->shelf = shelf;
        layer->path = g_build_filename(shelf->folder, digest, NULL);
        layer->encrypted_path = g_strconcat(layer->path, LAYER_ENCRYPTED_SUFFIX, NULL);
        layer->digest = strrchr(layer->path, '/') + 1;
        g_hash_table_insert(shelf->held, (char *)layer->digest, layer);
    }
    layer->holders++;
    return layer;
}

Layer *layer_ref(Layer *layer)
{
    if (!layer)
        return NULL;
    LOCK_SCOPE(&layer->shelf->lock);
    layer->holders++;
    return layer;
}

void layer_unref(Layer *layer)
{
    if (!layer)
        return;
    Shelf *shelf = layer->shelf;
    LOCK_SCOPE(&shelf->lock);
    if (--layer->holders)
        return;
    g_hash_table_remove(shelf->held, layer->digest);
    g_free(layer->path);
    g_free(layer->encrypted_path);
    g_free(layer->copy);
    g_free(layer);
    if (shelf->notify)
        shelf->notify(shelf->notify_data);
}

const char *layer_digest(const Layer *layer)
{
    return layer->digest;
}

const char *layer_path(const Layer *layer)
{
    return layer->path;
}

uint64_t layer_size(const Layer *layer)
{
    struct stat status;
    if (stat(layer->path, &status) == 0)
        return (uint64_t)status.st_size;
    return stat(layer->encrypted_path, &status) == 0 ? blocks_content_size((uint64_t)status.st_size)
                                                     : 0;
}

bool layer_is_encrypted(const Layer *layer)
{
    return access(layer->path, F_OK) < 0 && access(layer->encrypted_path, F_OK) == 0;
}
