#include "machine/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "crypto/digest.h"
#include "crypto/random.h"

#define BLOCK_SIZE ((size_t)1 << 20)

struct LayerStore {
    char *folder, *drafts;
    GMutex lock; /* guards `held` and each layer's count */
    GHashTable *held;
    GDestroyNotify notify;
    void *notify_data;
};

struct Layer {
    LayerStore *store;
    char *path;
    const char *digest; /* the end of `path` */
    unsigned holders;
    GMutex check_lock;
    struct stat checked;
};

struct LayerDraft {
    LayerStore *store;
    char *path;
    int fd;
    Digest *digest;
    uint8_t *block;
    size_t buffered;
    off_t written;
};

LayerStore *layer_store_open(const char *folder, GError **error)
{
    g_autofree char *drafts = g_build_filename(folder, "drafts", NULL);
    if (!folder_make(drafts, error))
        return NULL;
    g_auto(GStrv) leftovers = folder_list(drafts);
    for (char **name = leftovers; *name; name++) {
        g_autofree char *path = g_build_filename(drafts, *name, NULL);
        path_remove(path, NULL);
    }
    LayerStore *store = g_new0(LayerStore, 1);
    store->folder = g_strdup(folder);
    store->drafts = g_steal_pointer(&drafts);
    store->held = g_hash_table_new(g_str_hash, g_str_equal);
    return store;
}

void layer_store_watch(LayerStore *store, GDestroyNotify notify, void *data)
{
    LOCK_SCOPE(&store->lock);
    store->notify = notify;
    store->notify_data = data;
}

char *layer_store_scratch_path(const LayerStore *store)
{
    g_autofree char *name = random_hex(12);
    return g_build_filename(store->drafts, name, NULL);
}

bool layer_store_holds(LayerStore *store, const char *digest)
{
    LOCK_SCOPE(&store->lock);
    return g_hash_table_contains(store->held, digest);
}

static uint64_t collect_one(LayerStore *store, const char *digest, bool dry_run)
{
    g_autofree char *path = g_build_filename(store->folder, digest, NULL);
    /* Kept open past the unlink, so that the slow freeing of blocks happens outside the lock. */
    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    LOCK_SCOPE(&store->lock);
    if (g_hash_table_contains(store->held, digest) || (!dry_run && unlink(path) < 0))
        return 0;
    return (uint64_t)status.st_size;
}

uint64_t layer_store_collect(LayerStore *store, bool dry_run)
{
    uint64_t total = 0;
    g_auto(GStrv) names = folder_list(store->folder);
    for (char **name = names; *name; name++)
        if (digest_is_hex(*name) && !layer_store_holds(store, *name))
            total += collect_one(store, *name, dry_run);
    return total;
}

Layer *layer_named(LayerStore *store, const char *digest)
{
    if (!digest_is_hex(digest))
        return NULL;
    LOCK_SCOPE(&store->lock);
    Layer *layer = g_hash_table_lookup(store->held, digest);
    if (!layer) {
        layer = g_new0(Layer, 1);
        layer->store = store;
        layer->path = g_build_filename(store->folder, digest, NULL);
        layer->digest = strrchr(layer->path, '/') + 1;
        g_hash_table_insert(store->held, (char *)layer->digest, layer);
    }
    layer->holders++;
    return layer;
}

Layer *layer_ref(Layer *layer)
{
    if (!layer)
        return NULL;
    LOCK_SCOPE(&layer->store->lock);
    layer->holders++;
    return layer;
}

void layer_unref(Layer *layer)
{
    if (!layer)
        return;
    LayerStore *store = layer->store;
    LOCK_SCOPE(&store->lock);
    if (--layer->holders)
        return;
    g_hash_table_remove(store->held, layer->digest);
    g_free(layer->path);
    g_free(layer);
    if (store->notify)
        store->notify(store->notify_data);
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
    return stat(layer->path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

int layer_open(Layer *layer, GError **error)
{
    LOCK_SCOPE(&layer->check_lock);
    auto_fd fd = open(layer->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 && errno == ENOENT) {
        fail(error, "snapshot.damaged", "%s is missing\nUse another checkpoint or snapshot.",
             layer->path);
        return -1;
    }
    if (fd < 0 || fstat(fd, &status) < 0) {
        fail_errno(error, "cannot open %s", layer->path);
        return -1;
    }
    if (is_unchanged(&status, &layer->checked))
        return fd_steal(&fd);

    g_autofree char *actual = digest_hex_of_file(fd);
    if (g_strcmp0(actual, layer->digest) != 0) {
        fail(error, "snapshot.damaged",
             "%s does not match its digest\nUse another checkpoint or snapshot.", layer->path);
        return -1;
    }
    layer->checked = status;
    return fd_steal(&fd);
}

bool layer_verify(Layer *layer, GError **error)
{
    auto_fd fd = layer_open(layer, error);
    return fd >= 0;
}

GMappedFile *layer_map(Layer *layer, GError **error)
{
    auto_fd fd = layer_open(layer, error);
    return fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, error);
}

LayerDraft *layer_draft_new(LayerStore *store, GError **error)
{
    g_autofree char *path = layer_store_scratch_path(store);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno_null(error, "cannot write in %s", store->folder);
    LayerDraft *draft = g_new(LayerDraft, 1);
    *draft = (LayerDraft){ store, g_steal_pointer(&path), fd, digest_new(), g_malloc(BLOCK_SIZE) };
    return draft;
}

void layer_draft_free(LayerDraft *draft)
{
    if (!draft)
        return;
    unlink(draft->path);
    fd_close(&draft->fd);
    digest_free(draft->digest);
    g_free(draft->block);
    g_free(draft->path);
    g_free(draft);
}

static bool flush_block(LayerDraft *draft, GError **error)
{
    if (!fd_write_all(draft->fd, draft->block, draft->buffered, DEADLINE_NEVER))
        return fail_errno(error, "cannot write in %s", draft->store->folder);
    /* The disk works while we hash, which leaves little for the final sync. */
    sync_file_range(draft->fd, draft->written, (off_t)draft->buffered, SYNC_FILE_RANGE_WRITE);
    digest_add(draft->digest, draft->block, draft->buffered);
    draft->written += (off_t)draft->buffered;
    draft->buffered = 0;
    return true;
}

bool layer_draft_add(LayerDraft *draft, const void *bytes, size_t size, GError **error)
{
    for (Reader rest = reader_of(bytes, size); rest.left;) {
        size_t part = MIN(rest.left, BLOCK_SIZE - draft->buffered);
        if (reader_copy(&rest, draft->block + draft->buffered, part))
            draft->buffered += part;
        if (draft->buffered == BLOCK_SIZE && !flush_block(draft, error))
            return false;
    }
    return true;
}

Layer *layer_draft_finish(LayerDraft *draft, GError **error)
{
    if (!flush_block(draft, error))
        return NULL;
    g_autofree char *digest = digest_finish_hex(draft->digest);
    /* Held before it has its name, so that the collector never sees it unheld. */
    g_autoptr(Layer) layer = layer_named(draft->store, digest);
    if (layer_verify(layer, NULL))
        return g_steal_pointer(&layer);

    if (fdatasync(draft->fd) < 0)
        return fail_errno_null(error, "cannot write in %s", draft->store->folder);
    LOCK_SCOPE(&layer->check_lock);
    if (rename(draft->path, layer->path) < 0 || fstat(draft->fd, &layer->checked) < 0)
        return fail_errno_null(error, "cannot write %s", layer->path);
    return folder_sync(draft->store->folder, error) ? g_steal_pointer(&layer) : NULL;
}

typedef struct {
    Digest *digest;
    const GArray *parts;
} Hashing;

static void *hash_parts(void *data)
{
    const Hashing *hashing = data;
    for (unsigned i = 0; i < hashing->parts->len; i++) {
        const Reader *part = &g_array_index(hashing->parts, Reader, i);
        digest_add(hashing->digest, part->at, part->left);
    }
    return NULL;
}

/* One block or so at a time, so that the disk works while we write the next. */
static bool write_parts(LayerDraft *draft, const GArray *parts)
{
    Reader rest = { 0 }, piece;
    for (unsigned next = 0; rest.left || next < parts->len;) {
        struct iovec batch[IOV_MAX];
        size_t size = 0;
        int count = 0;
        while (count < IOV_MAX && size < BLOCK_SIZE && (rest.left || next < parts->len)) {
            if (!rest.left)
                rest = g_array_index(parts, Reader, next++);
            if (!reader_take(&rest, MIN(rest.left, BLOCK_SIZE - size), &piece))
                return false;
            batch[count++] = (struct iovec){ (void *)piece.at, piece.left };
            size += piece.left;
        }
        errno = ENOSPC; /* what a short write means */
        if (writev(draft->fd, batch, count) != (ssize_t)size)
            return false;
        sync_file_range(draft->fd, draft->written, (off_t)size, SYNC_FILE_RANGE_WRITE);
        draft->written += (off_t)size;
    }
    return true;
}

Layer *layer_from_parts(LayerStore *store, const GArray *parts, GError **error)
{
    g_autoptr(LayerDraft) draft = layer_draft_new(store, error);
    if (!draft)
        return NULL;
    Hashing hashing = { draft->digest, parts };
    GThread *hasher = g_thread_new("hash", hash_parts, &hashing);
    bool written =
        write_parts(draft, parts) || fail_errno(error, "cannot write in %s", store->folder);
    g_thread_join(hasher);
    return written ? layer_draft_finish(draft, error) : NULL;
}

Layer *layer_from_bytes(LayerStore *store, const void *bytes, size_t size, GError **error)
{
    g_autoptr(LayerDraft) draft = layer_draft_new(store, error);
    return draft && layer_draft_add(draft, bytes, size, error) ? layer_draft_finish(draft, error)
                                                               : NULL;
}

Layer *layer_from_file(LayerStore *store, const char *path, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno_null(error, "cannot open %s", path);
    g_autoptr(LayerDraft) draft = layer_draft_new(store, error);
    if (!draft)
        return NULL;
    /* Only up to the size it had, since a hostile writer could keep it growing. */
    while (draft->written < status.st_size) {
        draft->buffered = MIN(BLOCK_SIZE, (size_t)(status.st_size - draft->written));
        if (!fd_read_all(fd, draft->block, draft->buffered, DEADLINE_NEVER))
            return fail_errno_null(error, "cannot read %s", path);
        if (!flush_block(draft, error))
            return NULL;
    }
    return layer_draft_finish(draft, error);
}
