/* write.c - puts the changes that passed into the host's folder. */
#include "cli/workspace/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/confined.h"
#include "crypto/random.h"

/* Past this many changes, one sync of the file system beats one for each file. */
#define MAX_SINGLE_SYNCS 100

typedef struct {
    const ChangeSet *set;
    bool *written; /* shared with the parent: one for each change, in order */
    char *spare_name;
    mode_t umask;
    bool sync_each;
} Writing;

static unsigned mode_for(const Writing *writing, const Change *change)
{
    unsigned mode = (change->guest.mode & VERSION_MODE_BITS) | S_IRUSR;
    unsigned shared = change->host.kind == TREE_FILE ? change->host.mode : ~writing->umask;
    return mode & S_IWUSR ? mode | (shared & (mode >> 1) & 022) : mode;
}

static bool fill_spare(const Writing *writing, const Change *change, int parent)
{
    if (change->guest.kind == TREE_LINK) {
        g_autoptr(GBytes) target = changes_content(writing->set, change, TREE_MAX_PATH);
        return target &&
               symlinkat(g_bytes_get_data(target, NULL), parent, writing->spare_name) == 0;
    }
    auto_fd fd = openat(parent, writing->spare_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    char buffer[TREE_BUFFER_SIZE];
    for (uint64_t done = 0; fd >= 0 && done < change->size;) {
        ssize_t size = pread(writing->set->content, buffer, MIN(sizeof buffer, change->size - done),
                             (off_t)(change->offset + done));
        if (size <= 0 || !fd_write_all(fd, buffer, (size_t)size, DEADLINE_NEVER))
            return false;
        done += (uint64_t)size;
    }
    return fd >= 0 && fchmod(fd, mode_for(writing, change)) == 0 &&
           (!writing->sync_each || fsync(fd) == 0);
}

/* Removes a folder that holds nothing but folders. */
/* NOLINTNEXTLINE(misc-no-recursion): the judge has walked it to its end. */
static bool remove_hollow(int parent, const char *name)
{
    auto_folder folder = tree_open_folder(parent, name);
    for (const struct dirent *item; folder && (item = tree_read_folder(folder));)
        if (!remove_hollow(dirfd(folder), item->d_name))
            return false;
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

/* The person may have gone on working while they read the change. */
static bool is_as_judged(const Writing *writing, const Change *change)
{
    Version now;
    if (!root_look(writing->set->root, change->path, &now))
        return false;
    errno = EEXIST;
    return version_equal(&now, &change->host);
}

static bool move_into_place(const Writing *writing, const Change *change, int parent,
                            const char *name)
{
    bool replaces = change->host.kind == TREE_FILE || change->host.kind == TREE_LINK;
    if (!is_as_judged(writing, change) ||
        (change->host.kind == TREE_FOLDER && !remove_hollow(parent, name)))
        return false;
    if (!replaces && renameat2(parent, writing->spare_name, parent, name, RENAME_NOREPLACE) == 0)
        return true;
    /* Some network file systems know no flags. */
    return (replaces || errno == EINVAL) &&
           renameat(parent, writing->spare_name, parent, name) == 0;
}

static bool write_one(const Writing *writing, const Change *change)
{
    bool deleting = change->guest.kind == TREE_GONE;
    const char *name;
    auto_fd parent = root_open_parent(writing->set->root, change->path, !deleting, &name);
    if (parent < 0)
        return false;
    if (deleting
            ? is_as_judged(writing, change) && unlinkat(parent, name, 0) == 0
            : fill_spare(writing, change, parent) && move_into_place(writing, change, parent, name))
        return !writing->sync_each || fsync(parent) == 0;
    int cause = errno;
    unlinkat(parent, writing->spare_name, 0);
    errno = cause;
    return false;
}

static bool write_pass(const Writing *writing, bool deletions, GError **error)
{
    size_t position = 0;
    changes_foreach (writing->set, change) {
        bool *written = &writing->written[position++];
        if (change->verdict != VERDICT_APPLY || (change->guest.kind == TREE_GONE) != deletions)
            continue;
        *written = write_one(writing, change);
        if (!*written && errno == EEXIST)
            return fail(error, "workspace.conflict",
                        "%s changed on the host just now, so apply stopped there\nRun 'kosa8 "
                        "diff' to see what is left.",
                        change->path);
        if (!*written)
            return fail_errno(error, "apply stopped at %s", change->path);
    }
    return true;
}

static void remove_empty_parents(const Root *root, const char *deleted)
{
    g_autofree char *path = g_strdup(deleted);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        const char *name;
        auto_fd parent = root_open_parent(root, path, false, &name);
        if (parent < 0 || unlinkat(parent, name, AT_REMOVEDIR) < 0)
            return;
    }
}

/* Runs confined. */
static bool write_all(void *context, GError **error)
{
    const Writing *writing = context;
    if (!write_pass(writing, true, error) || !write_pass(writing, false, error))
        return false;
    changes_foreach (writing->set, change)
        if (change->verdict == VERDICT_APPLY && change->guest.kind == TREE_GONE)
            remove_empty_parents(writing->set->root, change->path);
    return writing->sync_each || syncfs(writing->set->root->fd) == 0 ||
           fail_errno(error, "cannot sync %s", writing->set->root->path);
}

bool changes_write(ChangeSet *set, GError **error)
{
    size_t count = (size_t)g_tree_nnodes(set->changes);
    bool *written =
        mmap(NULL, count + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (written == MAP_FAILED)
        return fail_errno(error, "cannot share memory");
    g_autofree char *suffix = random_hex(8);
    g_autofree char *spare_name = g_strconcat(".kosa8-", suffix, NULL);
    Writing writing = { set, written, spare_name, umask(0), count <= MAX_SINGLE_SYNCS };
    umask(writing.umask);

    ConfinedJob job = {
        write_all, &writing, set->root->path, CONFINE_WRITE, { set->root->fd, set->content }
    };
    bool ok = confined_start(&job, error) && confined_finish(&job, error);
    size_t position = 0;
    changes_foreach (set, change)
        change->written = written[position++];
    munmap(written, count + 1);
    return ok;
}
