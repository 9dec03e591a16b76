/* A machine has one share device, so its bind mounts are gathered in one folder. That folder exists
 * only as a descriptor, and the host's kernel keeps its read-only parts read-only. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "imager/jobs.h"

#define WHOLE_TREE (OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE)

static bool write_setting(const char *path, const char *text)
{
    auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, text, strlen(text), DEADLINE_NEVER);
}

static bool enter_namespaces(void)
{
    g_autofree char *users = g_strdup_printf("%u %u 1", geteuid(), geteuid());
    g_autofree char *groups = g_strdup_printf("%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups) &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static int make_folder(void)
{
    auto_fd settings = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (settings < 0 || fsconfig(settings, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    auto_fd folder = fsmount(settings, FSMOUNT_CLOEXEC, 0);
    /* Older kernels mount only on what is itself attached. No path goes through this one. */
    return folder >= 0 && move_mount(folder, "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH) == 0
               ? fd_steal(&folder)
               : -1;
}

/* `checked` belongs to the daemon's namespace, so the path is opened again, and must be the same.
 */
static bool add_bind(int folder, const json_t *bind, int checked, GError **error)
{
    const char *name = json_get_string(bind, "name"), *path = json_get_string(bind, "path");
    auto_fd source = open(path, O_PATH | O_CLOEXEC);
    struct stat wanted, found;
    if (source < 0 || fstat(checked, &wanted) < 0 || fstat(source, &found) < 0 ||
        wanted.st_dev != found.st_dev || wanted.st_ino != found.st_ino)
        return fail(error, "share.conflict", "%s changed while it was being mounted\nTry again.",
                    path);

    struct mount_attr limits = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                    (json_get_bool(bind, "read_only") ? MOUNT_ATTR_RDONLY : 0),
    };
    auto_fd tree = open_tree(source, "", WHOLE_TREE);
    return (tree >= 0 &&
            mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &limits, sizeof limits) == 0 &&
            (S_ISDIR(found.st_mode) ? mkdirat(folder, name, 0700)
                                    : mknodat(folder, name, S_IFREG | 0600, 0)) == 0 &&
            move_mount(tree, "", folder, name, MOVE_MOUNT_F_EMPTY_PATH) == 0) ||
           fail_errno(error, "cannot mount %s", path);
}

int job_share(const json_t *request, GError **error)
{
    auto_fd folder = enter_namespaces() ? make_folder() : -1;
    if (folder < 0) {
        fail(error, "share.incompatible",
             "bind mounts need user namespaces, which this host does not allow\nAllow them for "
             "kosa8-image, or use a volume, `kosa8 cp` or --live.");
        return -1;
    }
    const json_t *binds = json_object_get(request, "binds");
    for (size_t i = 0; i < json_array_size(binds); i++)
        if (!add_bind(folder, json_array_get(binds, i), IMAGER_FIRST_INPUT + (int)i, error))
            return -1;
    struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY };
    int tree = mount_setattr(folder, "", AT_EMPTY_PATH, &sealed, sizeof sealed) == 0
                   ? open_tree(folder, "", WHOLE_TREE)
                   : -1;
    if (tree < 0)
        fail_errno(error, "cannot gather the bind mounts");
    return tree;
}
