#include "sandbox/lifecycle/live.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/paths.h"

bool live_is_within(const char *path, const char *folder)
{
    size_t length = g_str_equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static bool overlaps(const char *folder, const char *guarded)
{
    g_autofree char *real = realpath(guarded, NULL);
    return real && (live_is_within(real, folder) || live_is_within(folder, real));
}

static const char *reason_to_refuse(const char *folder, mode_t mode, bool takes_file,
                                    const char *home)
{
    static const char *const of_kernel[] = { "/proc", "/sys" };
    static const char *const sockets[] = { "/run/docker.sock", "/var/run/docker.sock",
                                           "/run/containerd", "/run/podman" };
    if (S_ISSOCK(mode))
        return "it is a socket";
    if (!S_ISDIR(mode) && !(takes_file && S_ISREG(mode)))
        return "it is not a folder";
    if (overlaps(folder, home))
        return "it is, holds or lies in kosa8's state folder";
    g_autofree char *programs = paths_bundled(NULL) ?: paths_program(".");
    g_autofree char *assets = paths_asset(".");
    if (overlaps(folder, programs) || overlaps(folder, assets))
        return "it holds kosa8's own programs";
    for (size_t i = 0; i < G_N_ELEMENTS(sockets); i++)
        if (overlaps(folder, sockets[i]))
            return "it holds a container engine's socket";
    for (size_t i = 0; i < G_N_ELEMENTS(of_kernel); i++)
        if (live_is_within(folder, of_kernel[i]))
            return "it belongs to the kernel";
    return live_is_within("/dev/null", folder) ? "it holds the host's devices" : NULL;
}

static int open_checked(const char *path, bool takes_file, const char *home, char **ret_path,
                        GError **error)
{
    if (!g_path_is_absolute(path)) {
        fail(error, "share.invalid", "cannot share %s\nGive an absolute path.", path);
        return -1;
    }
    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    struct stat status;
    g_autofree char *real = fd >= 0 && fstat(fd, &status) == 0 ? realpath(link, NULL) : NULL;
    if (!real) {
        fail_errno(error, "cannot share %s\nCheck the path.", path);
        return -1;
    }
    const char *reason = g_utf8_validate(real, -1, NULL)
                             ? reason_to_refuse(real, status.st_mode, takes_file, home)
                             : "its path is not UTF-8";
    if (reason) {
        fail(error, "share.denied", "cannot share %s: %s\nShare a project's own folder, or %s.",
             real, reason, takes_file ? "use a volume" : "leave out --live to work on a copy");
        return -1;
    }
    if (ret_path)
        *ret_path = g_steal_pointer(&real);
    return fd_steal(&fd);
}

int live_open(const char *path, const char *home, char **ret_path, GError **error)
{
    return open_checked(path, false, home, ret_path, error);
}

int live_open_file(const char *path, const char *home, char **ret_path, GError **error)
{
    return open_checked(path, true, home, ret_path, error);
}

bool live_check_unmoved(const char *granted, const char *real, GError **error)
{
    return g_str_equal(real, granted) ||
           fail(error, "share.denied", "cannot share %s: it now leads to %s\nPut the folder back.",
                granted, real);
}
