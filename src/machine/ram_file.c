#include "machine/ram_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lock.h"
#include "machine/manifest.h"
#include "machine/pages.h"

#define MIB ((uint64_t)1 << 20)
#define IDLE_FILES_MAX 3
/* Up to this much is quicker to write into each machine than to merge into a new file. */
#define REMAINDER_MAX (96 * MIB)
/* Touching a hole fills it for good, so a file that has grown this much serves no new machine. */
#define GROWTH_MAX (256 * MIB)

struct RamCache {
    GMutex lock; /* guards `files` and each file's `users` and `released` */
    GMutex build_lock;
    GQueue files; /* the most recently used first */
};

struct RamFile {
    RamCache *cache;
    Chain *chain;
    int fd;
    uint64_t size, filled;
    unsigned users;
    int64_t released;
};

RamCache *ram_cache_new(void)
{
    return g_new0(RamCache, 1);
}

static uint64_t filled_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

static bool has_grown(const RamFile *file)
{
    return filled_size(file->fd) > file->filled + GROWTH_MAX;
}

static void ram_file_free(void *data)
{
    RamFile *file = data;
    fd_close(&file->fd);
    chain_unref(file->chain);
    g_free(file);
}

bool ram_cache_trim(RamCache *cache, int seconds)
{
    g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func(ram_file_free);
    int64_t oldest = g_get_monotonic_time() - (int64_t)seconds * G_USEC_PER_SEC;
    unsigned idle = 0;
    LOCK_SCOPE(&cache->lock);
    for (GList *link = cache->files.head, *next; link; link = next) {
        next = link->next;
        RamFile *file = link->data;
        if (file->users)
            continue;
        bool of_template = file->chain->len <= TEMPLATE_MEMORY_LAYERS;
        if (of_template && idle < IDLE_FILES_MAX && file->released > oldest && !has_grown(file)) {
            idle++;
            continue;
        }
        g_ptr_array_add(dropped, file);
        g_queue_delete_link(&cache->files, link);
    }
    return idle > 0;
}

/* Needs the lock. */
static RamFile *longest_prefix(RamCache *cache, const Chain *chain, uint64_t size)
{
    RamFile *best = NULL;
    for (GList *link = cache->files.head; link; link = link->next) {
        RamFile *file = link->data;
        if (file->size == size && chain_starts_with(chain, file->chain) &&
            (!best || file->chain->len > best->chain->len) && !has_grown(file))
            best = file;
    }
    return best;
}

uint64_t ram_cache_missing(RamCache *cache, const Chain *chain, uint64_t size)
{
    LOCK_SCOPE(&cache->lock);
    const RamFile *best = longest_prefix(cache, chain, size);
    g_autoptr(Chain) remainder = chain_slice(chain, best ? best->chain->len : 0, chain->len);
    return MIN(chain_size(remainder), size);
}

static RamFile *acquire_cached(RamCache *cache, const Chain *chain, uint64_t size, bool whole)
{
    LOCK_SCOPE(&cache->lock);
    RamFile *best = longest_prefix(cache, chain, size);
    if (!best)
        return NULL;
    g_autoptr(Chain) remainder = chain_slice(chain, best->chain->len, chain->len);
    if (remainder->len && (whole || chain_size(remainder) > REMAINDER_MAX))
        return NULL;
    best->users++;
    g_queue_remove(&cache->files, best);
    g_queue_push_head(&cache->files, best);
    return best;
}

static bool fill(int fd, const PageTable *pages)
{
    for (PageRun run = { 0 }; page_table_next_run(pages, &run);)
        if (run.bytes != page_of_zeros &&
            (lseek(fd, (off_t)(run.first * PAGE_BYTES), SEEK_SET) < 0 ||
             !fd_write_all(fd, run.bytes, run.count * PAGE_BYTES, DEADLINE_NEVER)))
            return false;
    return true;
}

RamFile *ram_file_acquire(RamCache *cache, const Chain *chain, uint64_t size, bool whole,
                          GError **error)
{
    RamFile *file = acquire_cached(cache, chain, size, whole);
    if (file)
        return file;
    /* Clones that start together wait here for the first, and then find its file. */
    LOCK_SCOPE(&cache->build_lock);
    file = acquire_cached(cache, chain, size, whole);
    if (file)
        return file;

    g_autoptr(PageTable) pages = page_table_of_chain(chain, size, error);
    if (!pages)
        return NULL;
    /* QEMU opens the file for writing, so only the seal keeps one clone out of the others. */
    auto_fd fd = memfd_create("kosa8-ram", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || !fill(fd, pages) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return fail_errno_null(error, "cannot prepare the machine's memory");

    file = g_new(RamFile, 1);
    *file = (RamFile){ .cache = cache,
                       .chain = chain_with(chain, NULL),
                       .size = size,
                       .filled = filled_size(fd),
                       .users = 1 };
    file->fd = fd_steal(&fd);
    LOCK_SCOPE(&cache->lock);
    g_queue_push_head(&cache->files, file);
    return file;
}

void ram_file_release(RamFile *file)
{
    if (!file)
        return;
    RamCache *cache = file->cache;
    g_mutex_lock(&cache->lock);
    file->users--;
    file->released = g_get_monotonic_time();
    g_mutex_unlock(&cache->lock);
    ram_cache_trim(cache, G_MAXINT);
}

int ram_file_fd(const RamFile *file)
{
    return file->fd;
}

const Chain *ram_file_chain(const RamFile *file)
{
    return file->chain;
}
