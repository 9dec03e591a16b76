#include "channel/wire/tree_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NANOSECONDS 1000000000

static void times_of(int64_t time, struct timespec ret[static 2])
{
    int64_t positive = time < 0 ? 0 : time;
    ret[0] = (struct timespec){ .tv_nsec = UTIME_OMIT };
    ret[1] = (struct timespec){ positive / NANOSECONDS, positive % NANOSECONDS };
}

static bool close_innermost(TreeUnpack *unpack)
{
    size_t at = --unpack->depth;
    auto_fd fd = unpack->open[at].fd;
    unpack->path[at ? unpack->open[at - 1].path_length : 0] = '\0';
    struct timespec times[2];
    times_of(unpack->open[at].time, times);
    return !unpack->open[at].created ||
           (fchmod(fd, unpack->open[at].mode) == 0 && futimens(fd, times) == 0);
}

bool tree_unpack_finish(TreeUnpack *unpack)
{
    bool ok = true;
    while (unpack->depth)
        ok &= close_innermost(unpack);
    return ok;
}

/* Finds the open folder that holds `path`, and the single name in it. */
static bool locate(TreeUnpack *unpack, const char *path, int *ret_parent, const char **ret_name)
{
    bool first = !unpack->begun;
    unpack->begun = true;
    errno = EBADMSG;
    if (first || !*path) {
        *ret_parent = unpack->parent;
        *ret_name = unpack->name;
        return first && !*path;
    }
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    while (unpack->depth && unpack->open[unpack->depth - 1].path_length > length)
        if (!close_innermost(unpack))
            return false;
    errno = EBADMSG;
    if (!unpack->depth || unpack->open[unpack->depth - 1].path_length != length ||
        memcmp(unpack->path, path, length) != 0)
        return false;
    *ret_parent = unpack->open[unpack->depth - 1].fd;
    *ret_name = slash ? slash + 1 : path;
    return true;
}

static bool give_away(const TreeUnpack *unpack, int parent, const char *name)
{
    return !unpack->set_owner ||
           fchownat(parent, name, unpack->owner, unpack->group, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool enter_folder(TreeUnpack *unpack, int parent, const char *name, const TreeEntry *entry)
{
    bool created = mkdirat(parent, name, 0700) == 0;
    if (created ? !give_away(unpack, parent, name) : errno != EEXIST)
        return false;
    auto_fd fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return false;
    if (tree_same_file(&info, &unpack->avoid)) {
        errno = EPERM;
        return false;
    }
    size_t at = unpack->depth++, length = strlen(entry->path);
    memcpy(unpack->path, entry->path, length + 1);
    unpack->open[at].fd = fd_steal(&fd);
    unpack->open[at].path_length = length;
    unpack->open[at].created = created;
    unpack->open[at].mode = entry->mode;
    unpack->open[at].time = entry->time;
    return true;
}

/* Makes a new name, or fails with EEXIST. A file is left open in *ret_fd. */
static bool create(int parent, const char *name, unsigned mode, const char *target, int *ret_fd)
{
    if (target)
        return symlinkat(target, parent, name) == 0;
    *ret_fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return *ret_fd >= 0;
}

static bool write_leaf(TreeUnpack *unpack, TreeIn *in, int parent, const char *name,
                       const TreeEntry *entry, const char *target)
{
    /* What exists is replaced whole, never opened: it may be a link, hard or soft. */
    char spare[48];
    const char *made = name;
    auto_fd fd = -1;
    for (unsigned attempt = 0; !create(parent, made, entry->mode, target, &fd); attempt++) {
        if (errno != EEXIST || attempt == 100)
            return false;
        snprintf(spare, sizeof spare, ".kosa8-%d-%u", (int)getpid(), attempt);
        made = spare;
    }
    struct timespec times[2];
    times_of(entry->time, times);
    /* A confined process may not set a link's time. */
    if ((target ? utimensat(parent, made, times, AT_SYMLINK_NOFOLLOW) == 0 || errno == EPERM
                : tree_in_copy(in, fd) && futimens(fd, times) == 0) &&
        give_away(unpack, parent, made) &&
        (made == name || renameat(parent, made, parent, name) == 0))
        return true;
    int cause = errno;
    unlinkat(parent, made, 0);
    errno = cause;
    return false;
}

static bool write_link(TreeUnpack *unpack, TreeIn *in, int parent, const char *name,
                       const TreeEntry *entry)
{
    char *target = tree_in_content(in);
    if (!target)
        return false;
    errno = EBADMSG;
    bool ok = strlen(target) == entry->size && write_leaf(unpack, in, parent, name, entry, target);
    free(target);
    return ok;
}

bool tree_unpack(TreeUnpack *unpack, TreeIn *in, const TreeEntry *entry, struct stat *ret_info)
{
    int parent;
    const char *name;
    if (entry->kind == TREE_NOTE)
        return true;
    if (!locate(unpack, entry->path, &parent, &name))
        return false;
    bool ok = false;
    errno = EBADMSG;
    if (entry->kind == TREE_FOLDER)
        ok = enter_folder(unpack, parent, name, entry);
    else if (entry->kind == TREE_FILE)
        ok = write_leaf(unpack, in, parent, name, entry, NULL);
    else if (entry->kind == TREE_LINK)
        ok = write_link(unpack, in, parent, name, entry);
    return ok && (!ret_info || fstatat(parent, name, ret_info, AT_SYMLINK_NOFOLLOW) == 0);
}
