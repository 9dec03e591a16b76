#include "machine/vault/shredder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "crypto/random.h"

#define PATTERN_SIZE ((size_t)1 << 20)

struct Shredder {
    char *folder;
    GMutex run_lock;  /* so that a run ends only when the files of an earlier one are gone too */
    GMutex list_lock; /* keeps a new file out of a run until it is protected */
};

Shredder *shredder_open(const char *folder, GError **error)
{
    if (!folder_make(folder, error))
        return NULL;
    Shredder *shredder = g_new0(Shredder, 1);
    shredder->folder = g_strdup(folder);
    return shredder;
}

bool shredder_protect(int fd)
{
    /* Where locks do not work at all, nothing gets shredded either. */
    return flock(fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static char *new_path(const Shredder *shredder, const char *owner)
{
    g_autofree char *suffix = random_hex(8);
    return g_strdup_printf("%s/%s.%s", shredder->folder, owner, suffix);
}

// NOLINTNEXTLINE(misc-no-recursion): our own folders, and PATH_MAX bounds their depth
bool shredder_take(Shredder *shredder, const char *path, const char *owner, GError **error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT || fail_errno(error, "cannot wipe %s", path);
    if (S_ISREG(status.st_mode)) {
        g_autofree char *taken = new_path(shredder, owner);
        return rename(path, taken) == 0 || errno == ENOENT ||
               fail_errno(error, "cannot wipe %s", path);
    }
    g_auto(GStrv) names = S_ISDIR(status.st_mode) ? folder_list(path) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        if (!shredder_take(shredder, inner, owner, error))
            return false;
    }
    return path_remove(path, error);
}

int shredder_make_file(Shredder *shredder, const char *owner, char **ret_path, GError **error)
{
    g_autofree char *path = new_path(shredder, owner);
    LOCK_SCOPE(&shredder->list_lock);
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !shredder_protect(fd)) {
        fail_errno(error, "cannot write in %s", shredder->folder);
        return -1;
    }
    *ret_path = g_steal_pointer(&path);
    return fd_steal(&fd);
}

/* Writes the pattern over all but the holes or, given `seen` to read into, checks that it is there.
 */
static bool pass_over(int fd, const uint8_t *pattern, uint8_t *seen)
{
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(fd, at, SEEK_HOLE);
        if (end < 0 || lseek(fd, at, SEEK_SET) < 0)
            return false;
        while (at < end) {
            size_t offset = (size_t)at % PATTERN_SIZE;
            size_t size = MIN((size_t)(end - at), PATTERN_SIZE - offset);
            errno = EIO; /* what a mismatch means */
            if (seen ? !fd_read_all(fd, seen, size, DEADLINE_NEVER) ||
                           memcmp(seen, pattern + offset, size) != 0
                     : !fd_write_all(fd, pattern + offset, size, DEADLINE_NEVER))
                return false;
            at += (off_t)size;
        }
    }
    return errno == ENXIO;
}

static bool shred(const char *path, GError **error)
{
    if (access(path, R_OK | W_OK) < 0)
        chmod(path, 0600);
    auto_fd fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK || fail_errno(error, "cannot wipe %s", path);
    /* Random, since some file systems and drives turn zeros into a hole and keep the old bytes. */
    g_autofree uint8_t *pattern = g_malloc(PATTERN_SIZE), *seen = g_malloc(PATTERN_SIZE);
    random_fill(pattern, PATTERN_SIZE);
    if (!pass_over(fd, pattern, NULL) || fdatasync(fd) < 0)
        return fail_errno(error, "cannot overwrite %s", path);
    /* So that the check reads the disk, and not our own write. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    if (!pass_over(fd, pattern, seen))
        return fail_errno(error, "%s does not read back as it was overwritten", path);
    return unlink(path) == 0 || fail_errno(error, "cannot remove %s", path);
}

bool shredder_run(Shredder *shredder, GError **error)
{
    LOCK_SCOPE(&shredder->run_lock);
    g_mutex_lock(&shredder->list_lock);
    g_auto(GStrv) names = folder_list(shredder->folder);
    g_mutex_unlock(&shredder->list_lock);
    bool done = true;
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(shredder->folder, *name, NULL);
        done = shred(path, done ? error : NULL) && done;
    }
    return done;
}

bool shredder_has(const Shredder *shredder, const char *owner)
{
    g_autofree char *prefix = g_strconcat(owner, ".", NULL);
    g_auto(GStrv) names = folder_list(shredder->folder);
    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, prefix))
            return true;
    return false;
}
