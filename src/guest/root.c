#include "guest/root.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/account.h"
#include "guest/boot.h"
#include "guest/identity.h"
#include "guest/problem.h"
#include "guest/storage/folders.h"
#include "guest/system.h"

/* From <linux/fs.h>, which clashes with <sys/mount.h>. */
#define FREEZE_FILE_SYSTEM _IOWR('X', 119, int)

/* Without redirect_dir, renaming one of the image's folders fails with EXDEV. */
#define OVERLAY_OPTIONS "lowerdir=/image,upperdir=/data/upper,workdir=/data/work,redirect_dir=on"
#define SHARE_OPTIONS "trans=virtio,version=9p2000.L,msize=512000,cache=mmap"

static char image_disk[DEVICE_PATH_SIZE], data_disk[DEVICE_PATH_SIZE];
static int data_fd = -1;

bool root_prepare(void)
{
    return boot_find_disk("image", image_disk) && boot_find_disk("data", data_disk);
}

/* Whatever the kernel read at boot came from the template's disks, and not from these. */
static bool mount_disk(const char *disk, const char *target, const char *type, unsigned long flags,
                       const char *options)
{
    auto_fd fd = open(disk, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, BLKFLSBUF) < 0)
        return problem_errno("flushing %s", disk);
    return system_mount(disk, target, type, flags, options);
}

/* Any other image keeps its own /run and /workspace, as it would in a container. */
static bool is_our_image(void)
{
    return folder_is_empty("/image" ROOT_WORKSPACE) &&
           access("/image/home/" ACCOUNT_DEFAULT_NAME, F_OK) == 0;
}

static bool make_workspace(void)
{
    const char *path = "/data" ROOT_WORKSPACE;
    if (!is_our_image() && access(path, F_OK) < 0)
        return true;
    if (mkdir(path, 0755) == 0 ? chown(path, ACCOUNT_DEFAULT_ID, ACCOUNT_DEFAULT_ID) < 0
                               : errno != EEXIST)
        return problem_errno("making the workspace");
    return system_mount(path, "/root" ROOT_WORKSPACE, NULL, MS_BIND, NULL);
}

static bool carry_run(void)
{
    if (is_our_image())
        return system_mount("/run", "/root/run", NULL, MS_MOVE, NULL);
    struct stat status;
    if (lstat("/root/run", &status) == 0 && !S_ISDIR(status.st_mode))
        unlink("/root/run");
    return system_make_folder("/root/run", 0755) &&
           system_mount(ROOT_OWN_FOLDER, "/root" ROOT_OWN_FOLDER, NULL, MS_BIND, NULL);
}

/* The descriptor stays open for good. */
static int keep_reachable(const char *folder, const char *link)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && symlink(path_of("/proc/1/fd/%d", fd).text, link) == 0)
        return fd;
    problem_errno("opening %s", folder);
    fd_close(&fd);
    return -1;
}

/* Moving the mount over / as well makes this a true root: user namespaces refuse a mere chroot. */
static bool enter_root(void)
{
    return system_mount("/dev", "/root/dev", NULL, MS_MOVE, NULL) &&
           system_mount("/proc", "/root/proc", NULL, MS_MOVE, NULL) &&
           system_mount("/sys", "/root/sys", NULL, MS_MOVE, NULL) && carry_run() &&
           ((chdir("/root") == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0 &&
             chdir("/") == 0) ||
            problem_errno("entering the new root"));
}

bool root_mount(void)
{
    if (data_fd >= 0)
        return problem("the disks are already mounted");
    if (!mount_disk(image_disk, "/image", "squashfs", MS_RDONLY, NULL) ||
        !mount_disk(data_disk, "/data", "ext4", MS_NOATIME, "noinit_itable"))
        return false;
    data_fd = keep_reachable("/data", ROOT_DATA);
    if (data_fd < 0 || keep_reachable("/image", ROOT_IMAGE) < 0)
        return false;

    return system_make_folder("/data/upper", 0755) && system_make_folder("/data/work", 0755) &&
           system_mount("overlay", "/root", "overlay", MS_NOATIME, OVERLAY_OPTIONS) &&
           make_workspace() && enter_root() && system_make_folder("/tmp", 01777) &&
           identity_bind_files();
}

bool root_mount_share_on(const char *folder)
{
    return system_mount("share", folder, "9p", MS_NOSUID | MS_NODEV, SHARE_OPTIONS);
}

/* 9p shows the host's owners and cannot map them, so the default user takes the owner's ID. */
bool root_mount_share(void)
{
    struct stat status;
    if (!root_mount_share_on(ROOT_WORKSPACE))
        return false;
    if (stat(ROOT_WORKSPACE, &status) < 0)
        return problem_errno("reading the share");
    return account_renumber_default(status.st_uid);
}

bool root_settle(void)
{
    sync();
    return data_fd < 0 || ioctl(data_fd, FREEZE_FILE_SYSTEM, 0) == 0 || errno == EBUSY ||
           problem_errno("closing the data disk");
}
