#include "daemon/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "http/api.h"
#include "machine/depot.h"

#define LOCK_NAME "kosa8d.lock"
#define CLAIM_TIMEOUT_MS 300000
#define CLAIM_RETRY_US 10000

static bool make_private(const char *path, GError **error)
{
    struct stat status;
    if (g_mkdir_with_parents(path, 0700) < 0)
        return fail_errno(error, "cannot make the state folder %s\nSet KOSA8_HOME to another.",
                          path);
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot use the state folder %s", path);
    if (status.st_uid != geteuid())
        return fail(error, "home.denied",
                    "the state folder %s belongs to another user\nSet KOSA8_HOME to a folder of "
                    "your own.",
                    path);
    return (status.st_mode & 0077) == 0 || chmod(path, status.st_mode & 0700) == 0 ||
           fail_errno(error, "cannot make the state folder %s private", path);
}

static int open_file(const Home *home, const char *name, int flags, GError **error)
{
    g_autofree char *path = g_build_filename(home->path, name, NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        fail_errno(error, "cannot write %s", path);
    return fd;
}

static bool take_lock(const Home *home, GError **error)
{
    /* The holder either begins to listen or ends, and no one call waits for both. */
    for (Deadline deadline = deadline_in(CLAIM_TIMEOUT_MS); deadline_left(deadline) > 0;
         g_usleep(CLAIM_RETRY_US)) {
        if (flock(home->lock_fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            return fail_errno(error, "cannot lock the state folder %s", home->path);
        auto_fd rival = api_connect(home->path);
        if (rival >= 0)
            return fail(error, "daemon.exists",
                        "a daemon is already running for %s\nStop it with `kosa8 daemon stop`.",
                        home->path);
    }
    return fail(
        error, "daemon.busy",
        "another daemon holds %s but does not answer\nEnd the process named in " API_PID_NAME
        " there.",
        home->path);
}

/* It takes a daemon to remove a sandbox, so one must start on a full disk. */
static bool write_pid(const Home *home)
{
    if (dprintf(home->pid_fd, "%d\n", (int)getpid()) >= 0)
        return true;
    if (errno != ENOSPC)
        return false;
    home_remove(home, DEPOT_DATABASE_NAME STORE_RESERVE_SUFFIX);
    return dprintf(home->pid_fd, "%d\n", (int)getpid()) >= 0;
}

bool home_claim(Home *ret, GError **error)
{
    *ret = (Home){ .path = paths_home(), .lock_fd = -1, .pid_fd = -1, .watch_fd = -1 };
    if (!make_private(ret->path, error))
        return false;
    ret->lock_fd = open_file(ret, LOCK_NAME, 0, error);
    if (ret->lock_fd < 0 || !take_lock(ret, error))
        return false;
    ret->pid_fd = open_file(ret, API_PID_NAME, O_TRUNC, error);
    if (ret->pid_fd < 0)
        return false;
    if (!write_pid(ret))
        return fail_errno(error, "cannot write %s/" API_PID_NAME, ret->path);

    ret->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (ret->watch_fd >= 0 && inotify_add_watch(ret->watch_fd, ret->path, IN_DELETE) < 0)
        fd_close(&ret->watch_fd);
    return true;
}

static bool is_deleted(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

bool home_was_deleted(const Home *home)
{
    char events[4096];
    while (read(home->watch_fd, events, sizeof events) > 0)
        continue;
    return is_deleted(home->lock_fd) && is_deleted(home->pid_fd);
}

void home_remove(const Home *home, const char *name)
{
    g_autofree char *path = g_build_filename(home->path, name, NULL);
    unlink(path);
}
