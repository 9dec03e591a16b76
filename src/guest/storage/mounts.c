/* The tools that mount. Each takes SLOT TARGET ro|rw, and leaves alone a slot that is mounted. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fd.h"
#include "channel/wire/request.h"
#include "guest/container/archive.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/storage/folders.h"
#include "guest/storage/tools.h"
#include "guest/system.h"

#define SHARE ROOT_OWN_FOLDER "/share"
#define VOLUME_FORMAT ROOT_DATA "/volumes/%s"
/* The folder in a volume's slot, and in its archive, so that its owner and mode travel too. */
#define TOP "files"

enum {
    SLOT = 1,
    TARGET,
    ACCESS,
    EXTRA,
};

static Path mark_of(const char *slot)
{
    return path_of(ROOT_OWN_FOLDER "/mounted-%s", slot);
}

static bool is_mounted(const char *slot)
{
    return access(mark_of(slot).text, F_OK) == 0;
}

static bool note_mounted(const char *slot)
{
    return mknod(mark_of(slot).text, S_IFREG | 0600, 0) == 0 || problem_errno("noting a mount");
}

static bool make_folder(const char *path)
{
    system_make_parents(path_of("%s", path).text);
    return system_make_folder(path, 0755);
}

static bool finish_mount(char **argv)
{
    return (strcmp(argv[ACCESS], "ro") != 0 ||
            mount(NULL, argv[TARGET], NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0 ||
            problem_errno("making %s read-only", argv[TARGET])) &&
           note_mounted(argv[SLOT]);
}

static bool bind_on_target(const char *source, char **argv)
{
    struct stat info;
    if (stat(source, &info) < 0)
        return problem_errno("reading what is to be mounted on %s", argv[TARGET]);
    system_make_parents(argv[TARGET]);
    if (S_ISDIR(info.st_mode))
        mkdir(argv[TARGET], 0755);
    else
        mknod(argv[TARGET], S_IFREG | 0644, 0);
    return mount(source, argv[TARGET], NULL, MS_BIND, NULL) == 0
               ? finish_mount(argv)
               : problem_errno("mounting a %s on %s", S_ISDIR(info.st_mode) ? "folder" : "file",
                               argv[TARGET]);
}

static bool seed(const char *slot, const char *target)
{
    int ends[2];
    if (pipe(ends) < 0)
        return problem_errno("copying %s", target);
    pid_t packer = fork();
    if (packer == 0) {
        close(ends[0]);
        folder_exit(dup2(ends[1], STDOUT_FILENO) >= 0 &&
                    archive_put_tree(path_of("%s/.", target).text, TOP, true) && archive_end());
    }
    close(ends[1]);
    bool unpacked = folder_unpack(slot, ends[0]);
    close(ends[0]);
    return folder_await(packer) && unpacked;
}

/* As with Docker, an empty volume starts as what the image has at its target. */
static bool fill(const char *slot, const char *target)
{
    Path fresh = path_of("%s.new", slot), top = path_of("%s/" TOP, fresh.text);
    struct stat info;
    folder_remove(fresh.text);
    if (!folder_unpack(fresh.text, STDIN_FILENO) || !system_make_folder(top.text, 0755))
        return false;
    if (lstat(top.text, &info) < 0 || !S_ISDIR(info.st_mode))
        return problem("the volume for %s holds no folder", target);
    bool seeds = folder_is_empty(top.text) && stat(target, &info) == 0 && S_ISDIR(info.st_mode);
    return (!seeds || seed(fresh.text, target)) && folder_replace(fresh.text, slot);
}

/* With "keep" it mounts the files that it has. With "fill" it first takes new ones from its input,
 * and "own" does so only if it has none. */
bool tool_mount_volume(int argc, char **argv)
{
    Path slot = path_of(VOLUME_FORMAT, argv[SLOT]);
    bool replaces = strcmp(argv[EXTRA], "fill") == 0, missing = access(slot.text, F_OK) < 0;
    if (is_mounted(argv[SLOT]))
        return !replaces || problem("it is mounted") || storage_fail_with(WIRE_STATUS_IN_USE);
    if (missing && strcmp(argv[EXTRA], "keep") == 0)
        return problem("it is not here") || storage_fail_with(WIRE_STATUS_MISSING);
    return (!(replaces || missing) || fill(slot.text, argv[TARGET])) &&
           bind_on_target(path_of("%s/" TOP, slot.text).text, argv);
}

/* volume-pack SLOT */
bool tool_volume_pack(int argc, char **argv)
{
    Path top = path_of(VOLUME_FORMAT "/" TOP, argv[SLOT]);
    if (access(top.text, F_OK) < 0)
        return problem("it is not here") || storage_fail_with(WIRE_STATUS_MISSING);
    return archive_put_tree(top.text, TOP, true) && archive_end();
}

bool tool_mount_bind(int argc, char **argv)
{
    return is_mounted(argv[SLOT]) ||
           ((is_mounted("share") || (root_mount_share_on(SHARE) && note_mounted("share"))) &&
            bind_on_target(path_of(SHARE "/%s", argv[SLOT]).text, argv));
}

/* The last word is its options. */
bool tool_mount_tmpfs(int argc, char **argv)
{
    return is_mounted(argv[SLOT]) ||
           (make_folder(argv[TARGET]) &&
            system_mount("tmpfs", argv[TARGET], "tmpfs", MS_NOSUID | MS_NODEV, argv[EXTRA]) &&
            finish_mount(argv));
}

/* mount-workspace USER: gives an OCI image the /workspace that ours have, and USER owns it. */
bool tool_mount_workspace(int argc, char **argv)
{
    Account owner;
    const char *folder = ROOT_DATA ROOT_WORKSPACE;
    return account_find(argv[1], &owner) &&
           (access(folder, F_OK) == 0 ||
            (system_make_folder(folder, 0755) &&
             system_mount(folder, ROOT_WORKSPACE, NULL, MS_BIND, NULL))) &&
           (chown(folder, owner.uid, owner.gid) == 0 ||
            problem_errno("handing over the workspace"));
}

bool tool_make_folder(int argc, char **argv)
{
    return make_folder(argv[1]);
}
