/* Writing a layer, which gets its name once all of it is hashed. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "crypto/digest.h"
#include "machine/layer_internal.h"

struct LayerDraft {
    LayerStore *store;
    char *path;
    int fd;
    Digest *digest;
    Secret *key; /* NULL for a plain layer */
    uint8_t *block;
    size_t buffered;
    off_t written;
};

LayerDraft *layer_draft_new(LayerStore *store, GError **error)
{
    g_autoptr(Secret) key = store->encrypts ? cipher_key_new(error) : NULL;
    if (store->encrypts && !key)
        return NULL;
    g_autofree char *path = layer_store_scratch_path(store);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno_null(error, "cannot write in %s", store->shelf->folder);
    LayerDraft *draft = g_new(LayerDraft, 1);
    *draft = (LayerDraft){
        store,        g_steal_pointer(&path), fd,
        digest_new(), g_steal_pointer(&key),  g_malloc(VAULT_BLOCK_SIZE + CIPHER_TAG_SIZE)
    };
    return draft;
}

void layer_draft_free(LayerDraft *draft)
{
    if (!draft)
        return;
    unlink(draft->path);
    fd_close(&draft->fd);
    digest_free(draft->digest);
    secret_unref(draft->key);
    g_free(draft->block);
    g_free(draft->path);
    g_free(draft);
}

static bool flush_block(LayerDraft *draft, GError **error)
{
    if (draft->key) {
        digest_add(draft->digest, draft->block, draft->buffered);
        if (!blocks_append(draft->fd, draft->key, (uint64_t)draft->written / VAULT_BLOCK_SIZE,
                           draft->block, draft->buffered, error))
            return false;
    } else if (!fd_write_all(draft->fd, draft->block, draft->buffered, DEADLINE_NEVER)) {
        return fail_errno(error, "cannot write in %s", draft->store->shelf->folder);
    }
    /* The disk works while we hash, which leaves little for the final sync. */
    sync_file_range(draft->fd, draft->written, (off_t)draft->buffered, SYNC_FILE_RANGE_WRITE);
    if (!draft->key)
        digest_add(draft->digest, draft->block, draft->buffered);
    draft->written += (off_t)draft->buffered;
    draft->buffered = 0;
    return true;
}

bool layer_draft_add(LayerDraft *draft, const void *bytes, size_t size, GError **error)
{
    for (Reader rest = reader_of(bytes, size); rest.left;) {
        size_t part = MIN(rest.left, VAULT_BLOCK_SIZE - draft->buffered);
        if (reader_copy(&rest, draft->block + draft->buffered, part))
            draft->buffered += part;
        if (draft->buffered == VAULT_BLOCK_SIZE && !flush_block(draft, error))
            return false;
    }
    return true;
}

/* The key is durable before its file, and that file before the plain one goes. */
static bool put_in_place(LayerDraft *draft, Layer *layer, GError **error)
{
    Shelf *shelf = layer->shelf;
    if (fdatasync(draft->fd) < 0)
        return fail_errno(error, "cannot write in %s", shelf->folder);
    LOCK_SCOPE(&layer->check_lock);
    if (draft->key && !keyring_put(shelf->keyring, layer->digest, draft->key, error))
        return false;
    const char *path = draft->key ? layer->encrypted_path : layer->path;
    if (rename(draft->path, path) < 0 || fstat(draft->fd, &layer->checked) < 0)
        return fail_errno(error, "cannot write %s", path);
    return folder_sync(shelf->folder, error) &&
           (!draft->key || shredder_take(shelf->shredder, layer->path, layer->digest, error));
}

Layer *layer_draft_finish(LayerDraft *draft, GError **error)
{
    if (!flush_block(draft, error))
        return NULL;
    g_autofree char *digest = digest_finish_hex(draft->digest);
    /* Held before it has its name, so that the collector never sees it unheld. */
    g_autoptr(Layer) layer = layer_named(draft->store, digest);
    /* Two drafts of one layer have different keys, so the second must find the first in place. */
    static GMutex encrypting;
    g_autoptr(GMutexLocker) locker = draft->key ? g_mutex_locker_new(&encrypting) : NULL;
    bool exists = (!draft->key || layer_is_encrypted(layer)) && layer_verify(layer, NULL);
    return exists || put_in_place(draft, layer, error) ? g_steal_pointer(&layer) : NULL;
}

static bool add_to_draft(void *draft, const void *bytes, size_t size, GError **error)
{
    return layer_draft_add(draft, bytes, size, error);
}

bool layer_encrypt(Layer *layer, GError **error)
{
    if (layer_is_encrypted(layer))
        return true;
    g_autoptr(LayerDraft) draft = layer_draft_new(&layer->shelf->encrypting, error);
    g_autoptr(Layer) same = draft && layer_stream(layer, add_to_draft, draft, error)
                                ? layer_draft_finish(draft, error)
                                : NULL;
    return same && (same == layer || fail(error, "snapshot.damaged",
                                          "%s changed while it was being encrypted", layer->path));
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
        while (count < IOV_MAX && size < VAULT_BLOCK_SIZE && (rest.left || next < parts->len)) {
            if (!rest.left)
                rest = g_array_index(parts, Reader, next++);
            if (!reader_take(&rest, MIN(rest.left, VAULT_BLOCK_SIZE - size), &piece))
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
    if (draft->key) {
        for (unsigned i = 0; i < parts->len; i++) {
            const Reader *part = &g_array_index(parts, Reader, i);
            if (!layer_draft_add(draft, part->at, part->left, error))
                return NULL;
        }
        return layer_draft_finish(draft, error);
    }
    Hashing hashing = { draft->digest, parts };
    GThread *hasher = g_thread_new("hash", hash_parts, &hashing);
    bool written =
        write_parts(draft, parts) || fail_errno(error, "cannot write in %s", store->shelf->folder);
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
    while (draft->written + (off_t)draft->buffered < status.st_size) {
        draft->buffered = MIN(VAULT_BLOCK_SIZE, (size_t)(status.st_size - draft->written));
        if (!fd_read_all(fd, draft->block, draft->buffered, DEADLINE_NEVER))
            return fail_errno_null(error, "cannot read %s", path);
        if (draft->buffered == VAULT_BLOCK_SIZE && !flush_block(draft, error))
            return NULL;
    }
    return layer_draft_finish(draft, error);
}
