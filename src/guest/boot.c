#include "guest/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/problem.h"
#include "guest/system.h"

#define PORT_NAME "kosa8.control\n"
#define PORT_TIMEOUT_MS 60000
#define PORT_RETRY_US 2000
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct {
    const char *type, *target;
    unsigned long flags;
    const char *options;
} mounts[] = {
    { "proc", "/proc", PLAIN },
    { "sysfs", "/sys", PLAIN },
    { "cgroup2", "/sys/fs/cgroup", PLAIN },
    { "devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
    { "tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777" },
    { "tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755" },
};

static const char *const links[][2] = {
    { "/proc/self/fd", "/dev/fd" },
    { "/proc/self/fd/0", "/dev/stdin" },
    { "/proc/self/fd/1", "/dev/stdout" },
    { "/proc/self/fd/2", "/dev/stderr" },
};

/* The kernel opens none if the initramfs has no /dev/console. */
static bool open_standard_streams(void)
{
    int fd = open("/dev/console", O_RDWR | O_NOCTTY);
    if (fd < 0)
        fd = open("/dev/null", O_RDWR);
    for (int target = 0; target <= STDERR_FILENO; target++)
        if (dup2(fd, target) < 0)
            return problem_errno("opening the console");
    if (fd > STDERR_FILENO)
        close(fd);
    return true;
}

/* A module that fails is only reported: what needed it will say so. */
static void load_modules(const char *pattern)
{
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        auto_fd fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST && errno != ENODEV) {
            problem_errno("loading %s", found.gl_pathv[i]);
            problem_report();
        }
        unlink(found.gl_pathv[i]);
    }
    globfree(&found);
}

bool boot_prepare(void)
{
    umask(022);
    if (!system_mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755") ||
        !open_standard_streams())
        return false;
    for (size_t i = 0; i < sizeof mounts / sizeof *mounts; i++)
        if (!system_mount(mounts[i].type, mounts[i].target, mounts[i].type, mounts[i].flags,
                          mounts[i].options))
            return false;
    for (size_t i = 0; i < sizeof links / sizeof *links; i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return problem_errno("making %s", links[i][1]);

    load_modules("/modules/*.ko");
    load_modules("/modules/optional/*.ko");

    struct rlimit open_files = { .rlim_cur = 65536, .rlim_max = 1048576 };
    if (setrlimit(RLIMIT_NOFILE, &open_files) < 0)
        return problem_errno("raising the limit on open files");
    return system_make_folder("/run/lock", 01777);
}

/* `pattern` matches one attribute in the sysfs folder of each candidate. */
static bool find_device(const char *pattern, const char *value, char *ret_path)
{
    glob_t found;
    bool matched = false;
    if (glob(pattern, 0, NULL, &found) != 0)
        return false;
    for (size_t i = 0; i < found.gl_pathc && !matched; i++) {
        ByteQueue text = { 0 };
        matched =
            system_read(found.gl_pathv[i], &text) && reader_equals(byte_queue_view(&text), value);
        byte_queue_clear(&text);
        (void)snprintf(ret_path, DEVICE_PATH_SIZE, "/dev/%s", basename(dirname(found.gl_pathv[i])));
    }
    globfree(&found);
    return matched;
}

int boot_open_port(void)
{
    /* The driver learns of its ports some time after it has loaded. */
    char path[DEVICE_PATH_SIZE];
    for (Deadline deadline = deadline_in(PORT_TIMEOUT_MS); deadline_left(deadline) > 0;) {
        if (find_device("/sys/class/virtio-ports/*/name", PORT_NAME, path)) {
            int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
            if (fd >= 0)
                return fd;
        }
        usleep(PORT_RETRY_US);
    }
    problem("the machine has no control port");
    return -1;
}

bool boot_find_disk(const char *serial, char ret_path[static DEVICE_PATH_SIZE])
{
    return find_device("/sys/block/vd*/serial", serial, ret_path) ||
           problem("the machine has no %s disk", serial);
}
