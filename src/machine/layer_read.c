/* Reading a layer, plain or encrypted, after checking it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lock.h"
#include "crypto/digest.h"
#include "machine/layer_internal.h"

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* The static functions below need the layer's `check_lock`. */
static int open_file(const char *path, struct stat *ret_status, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd >= 0 && shredder_protect(fd) && fstat(fd, ret_status) == 0)
        return fd_steal(&fd);
    if (errno == ENOENT)
        fail(error, "snapshot.damaged", "%s is missing\nUse another checkpoint or snapshot.", path);
    else
        fail_errno(error, "cannot open %s", path);
    return -1;
}

static int open_plain(Layer *layer, GError **error)
{
    struct stat status = { 0 };
    auto_fd fd = open_file(layer->path, &status, error);
    if (fd < 0 || is_unchanged(&status, &layer->checked))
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

/* The key is bound to the digest, so what decrypts needs no hashing. */
static bool check_encrypted(Layer *layer, BlockSink *sink, void *context, GError **error)
{
    struct stat status = { 0 };
    auto_fd fd = open_file(layer->encrypted_path, &status, error);
    g_autoptr(Secret) key =
        fd < 0 ? NULL : keyring_get(layer->shelf->keyring, layer->digest, error);
    if (!key)
        return false;
    if (!sink && is_unchanged(&status, &layer->checked))
        return true;
    if (!blocks_read(fd, layer->encrypted_path, key, sink, context, error))
        return false;
    layer->checked = status;
    return true;
}

static bool write_decrypted(void *fd, const void *bytes, size_t size, GError **error)
{
    return fd_write_all(*(int *)fd, bytes, size, DEADLINE_NEVER) ||
           fail_errno(error, "cannot decrypt a layer");
}

static int open_copy(Layer *layer, GError **error)
{
    struct stat status = { 0 };
    auto_fd shared = layer->copy ? open_file(layer->copy, &status, NULL) : -1;
    if (shared >= 0 && status.st_nlink > 0 && is_unchanged(&status, &layer->copy_checked))
        return check_encrypted(layer, NULL, NULL, error) ? fd_steal(&shared) : -1;

    g_clear_pointer(&layer->copy, g_free);
    g_autofree char *path = NULL;
    auto_fd fresh = shredder_make_file(layer->shelf->shredder, layer->digest, &path, error);
    if (fresh < 0 || !check_encrypted(layer, write_decrypted, &fresh, error))
        return -1;
    layer->copy = g_steal_pointer(&path);
    return open_file(layer->copy, &layer->copy_checked, error);
}

static int open_in_memory(Layer *layer, GError **error)
{
    auto_fd fd = memfd_create("kosa8-layer", MFD_CLOEXEC);
    if (fd < 0)
        fail_errno(error, "cannot decrypt a layer");
    return fd >= 0 && check_encrypted(layer, write_decrypted, &fd, error) ? fd_steal(&fd) : -1;
}

int layer_open(Layer *layer, GError **error)
{
    LOCK_SCOPE(&layer->check_lock);
    return layer_is_encrypted(layer) ? open_copy(layer, error) : open_plain(layer, error);
}

bool layer_verify(Layer *layer, GError **error)
{
    LOCK_SCOPE(&layer->check_lock);
    if (layer_is_encrypted(layer))
        return check_encrypted(layer, NULL, NULL, error);
    auto_fd fd = open_plain(layer, error);
    return fd >= 0;
}

GMappedFile *layer_map(Layer *layer, GError **error)
{
    LOCK_SCOPE(&layer->check_lock);
    auto_fd fd =
        layer_is_encrypted(layer) ? open_in_memory(layer, error) : open_plain(layer, error);
    return fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, error);
}

static bool stream_plain(int fd, const char *path, BlockSink *sink, void *context, GError **error)
{
    g_autofree uint8_t *block = g_malloc(VAULT_BLOCK_SIZE);
    for (ssize_t size; (size = fd_read_some(fd, block, VAULT_BLOCK_SIZE, DEADLINE_NEVER)) != 0;) {
        if (size < 0)
            return fail_errno(error, "cannot read %s", path);
        if (!sink(context, block, (size_t)size, error))
            return false;
    }
    return true;
}

bool layer_stream(Layer *layer, BlockSink *sink, void *context, GError **error)
{
    /* The sink may be slow, so it runs without the lock. */
    g_mutex_lock(&layer->check_lock);
    bool encrypted = layer_is_encrypted(layer);
    auto_fd fd = encrypted ? open_file(layer->encrypted_path, &(struct stat){ 0 }, error)
                           : open_plain(layer, error);
    g_autoptr(Secret) key =
        encrypted && fd >= 0 ? keyring_get(layer->shelf->keyring, layer->digest, error) : NULL;
    g_mutex_unlock(&layer->check_lock);
    if (encrypted)
        return key && blocks_read(fd, layer->encrypted_path, key, sink, context, error);
    return fd >= 0 && stream_plain(fd, layer->path, sink, context, error);
}
