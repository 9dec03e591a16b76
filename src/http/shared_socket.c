#include "http/shared_socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

#define SCHEME "unix://"

static bool parse(const char *address, struct sockaddr_un *ret, GError **error)
{
    const char *path = address + (g_str_has_prefix(address, SCHEME) ? strlen(SCHEME) : 0);
    *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
    return (path[0] == '/' &&
            g_strlcpy(ret->sun_path, path, sizeof ret->sun_path) < sizeof ret->sun_path) ||
           fail(error, "address.invalid",
                "'%.200s' is not the address of a Unix socket\nWrite " SCHEME
                "/run/kosa8/kosa8.sock, with a path of under %zu bytes.",
                address, sizeof ret->sun_path);
}

static bool check_folder(const char *path, uid_t daemon, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    struct stat status;
    if (stat(folder, &status) < 0)
        return fail_errno(error, "cannot use %s\nMake it, for the daemon's user.", folder);
    return ((status.st_uid == daemon || status.st_uid == 0) &&
            !(status.st_mode & (S_IWGRP | S_IWOTH))) ||
           fail(error, "daemon.denied",
                "someone other than the daemon's user could put a socket in %s\nUse a folder that "
                "only that user can write to.",
                folder);
}

static int dial(const struct sockaddr_un *address)
{
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (const struct sockaddr *)address, sizeof *address) == 0
               ? fd_steal(&fd)
               : -1;
}

/* Only a socket that nobody answers at is ours to replace. */
static bool clear_place(const struct sockaddr_un *address, GError **error)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0)
        return true;
    auto_fd rival = S_ISSOCK(status.st_mode) ? dial(address) : -1;
    if (!S_ISSOCK(status.st_mode) || rival >= 0)
        return fail(error, "address.exists", "%s is in use\nChoose another path.",
                    address->sun_path);
    unlink(address->sun_path);
    return true;
}

int shared_socket_listen(const char *text, GError **error)
{
    struct sockaddr_un address;
    if (!parse(text, &address, error) || !check_folder(address.sun_path, geteuid(), error) ||
        !clear_place(&address, error))
        return -1;
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(address.sun_path, 0666) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd_steal(&fd);
    fail_errno(error, "cannot listen on %s", address.sun_path);
    return -1;
}

int shared_socket_connect(const char *text, GError **error)
{
    struct sockaddr_un address;
    if (!parse(text, &address, error))
        return -1;
    auto_fd fd = dial(&address);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        fail(error, "daemon.unreachable",
             "cannot reach the shared daemon at %s: %s\nAsk its administrator, or "
             "unset " SHARED_HOST_VARIABLE ".",
             address.sun_path, g_strerror(errno));
        return -1;
    }
    return check_folder(address.sun_path, peer.uid, error) ? fd_steal(&fd) : -1;
}

void shared_socket_remove(const char *text)
{
    struct sockaddr_un address;
    if (parse(text, &address, NULL))
        unlink(address.sun_path);
}
