/* The tools that set the stage for the main process, and pause it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/container/tools.h"
#include "guest/problem.h"
#include "guest/system.h"

#define PREPARED_MARK "/run/kosa8/prepared"
#define WORKLOAD "/sys/fs/cgroup/workload"
#define PAUSED WORKLOAD "/paused"
#define MAX_PAUSE_ROUNDS 100

static bool make_folder(char *path)
{
    system_make_parents(path);
    return system_make_folder(path, 0755);
}

/* "PATH[:OPTION,...]", with Docker's defaults. */
static bool mount_memory(char *wanted)
{
    static const struct {
        const char *on, *off;
        unsigned long flag;
    } flags[] = { { "ro", "rw", MS_RDONLY },
                  { "noexec", "exec", MS_NOEXEC },
                  { "nosuid", "suid", MS_NOSUID },
                  { "nodev", "dev", MS_NODEV } };
    const char *path = strsep(&wanted, ":");
    unsigned long chosen = MS_NOEXEC | MS_NOSUID | MS_NODEV;
    ByteQueue data = { 0 };
    system_print(&data, "mode=1777");
    for (const char *option; (option = strsep(&wanted, ","));) {
        bool known = !*option;
        for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
            bool on = strcmp(option, flags[i].on) == 0, off = strcmp(option, flags[i].off) == 0;
            chosen = on ? chosen | flags[i].flag : off ? chosen & ~flags[i].flag : chosen;
            known |= on || off;
        }
        if (!known)
            system_print(&data, ",%s", option);
    }
    byte_queue_add(&data, "", 1);
    bool mounted = make_folder((char *)path) &&
                   system_mount("tmpfs", path, "tmpfs", chosen, (const char *)data.bytes);
    byte_queue_clear(&data);
    return mounted;
}

static bool add_host(const char *line)
{
    auto_fd fd = open("/etc/hosts", O_WRONLY | O_APPEND);
    return dprintf(fd, "%s\n", line) > 0 || problem_errno("writing /etc/hosts");
}

/* "NAME=VALUE", where the name has dots for slashes. */
static bool set_kernel_value(char *setting)
{
    char path[256];
    (void)snprintf(path, sizeof path, "/proc/sys/%s", strsep(&setting, "="));
    for (char *dot; (dot = strchr(path, '.'));)
        *dot = '/';
    return system_write(path, setting ? setting : "");
}

static bool take_step(const char *step, char *value)
{
    if (strcmp(step, "folder") == 0)
        return make_folder(value);
    if (strcmp(step, "tmpfs") == 0)
        return mount_memory(value);
    if (strcmp(step, "host") == 0)
        return add_host(value);
    if (strcmp(step, "sysctl") == 0)
        return set_kernel_value(value);
    if (strcmp(step, "read-only") == 0)
        return mount(NULL, value, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0 ||
               problem_errno("making %s read-only", value);
    return problem("main-prepare has no step '%s'", step);
}

/* main-prepare [STEP VALUE]...: a restored machine has been through it already. */
bool tool_main_prepare(int argc, char **argv)
{
    if (mknod(PREPARED_MARK, S_IFREG | 0600, 0) < 0)
        return true;
    for (int i = 1; i + 1 < argc; i += 2)
        if (!take_step(argv[i], argv[i + 1]))
            return false;
    return true;
}

/* Other tools stay behind, so that a copy or a forwarded connection does not hang. */
static unsigned move_to_paused(void)
{
    ByteQueue pids = { 0 };
    unsigned moved = 0;
    system_read(WORKLOAD "/cgroup.procs", &pids);
    char pid[16];
    for (Reader rest = byte_queue_view(&pids), line; reader_until(&rest, '\n', &line);)
        if (reader_to_string(line, pid, sizeof pid) && container_is_workload(pid))
            moved += system_write(PAUSED "/cgroup.procs", pid);
    byte_queue_clear(&pids);
    return moved;
}

/* main-pause 1|0: in a cgroup of its own, since a checkpoint thaws the workload's. */
bool tool_main_pause(int argc, char **argv)
{
    if (argc != 2 || !system_make_folder(PAUSED, 0755) ||
        !system_write(PAUSED "/cgroup.freeze", argv[1]))
        return false;
    for (unsigned round = 0; *argv[1] == '1' && move_to_paused() > 0; round++)
        if (round == MAX_PAUSE_ROUNDS)
            return problem("processes are starting faster than they can be paused");
    return true;
}
