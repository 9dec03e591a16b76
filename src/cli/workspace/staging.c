#include "cli/workspace/staging.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"

char *state_folder_resolved(void)
{
    g_autofree char *home = paths_home();
    g_autofree char *resolved = realpath(home, NULL);
    return resolved ? g_steal_pointer(&resolved) : g_steal_pointer(&home);
}

static int lock_folder(const char *path, int how)
{
    auto_fd fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, how) == 0 ? fd_steal(&fd) : -1;
}

static void remove_abandoned(const char *parent)
{
    g_auto(GStrv) names = folder_list(parent);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(parent, *name, NULL);
        auto_fd lock = lock_folder(path, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            path_remove(path, NULL);
    }
}

Staging *staging_new(GError **error)
{
    g_autofree char *home = state_folder_resolved();
    g_autofree char *parent = g_build_filename(home, "staging", NULL);
    if (!folder_make(parent, error))
        return NULL;
    /* Held until ours is locked, or another command could take it for abandoned. */
    auto_fd parent_lock = lock_folder(parent, LOCK_EX);
    remove_abandoned(parent);
    g_autofree char *path = g_build_filename(parent, "XXXXXX", NULL);
    int lock = parent_lock >= 0 && mkdtemp(path) ? lock_folder(path, LOCK_EX) : -1;
    if (lock < 0)
        return fail_errno_null(error, "cannot make a folder in %s", parent);
    Staging *staging = g_new(Staging, 1);
    *staging = (Staging){ g_steal_pointer(&path), lock };
    return staging;
}

void staging_free(Staging *staging)
{
    if (!staging)
        return;
    path_remove(staging->path, NULL);
    fd_close(&staging->lock);
    g_free(staging->path);
    g_free(staging);
}

int staging_file(const Staging *staging, GError **error)
{
    g_autofree char *path = g_build_filename(staging->path, "XXXXXX", NULL);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        fail_errno(error, "cannot make a file in %s", staging->path);
    else
        unlink(path);
    return fd;
}
