#include "guest/workload.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/problem.h"
#include "guest/system.h"

#define CGROUP "/sys/fs/cgroup/workload"
#define REHEARSAL_CGROUP "/sys/fs/cgroup/rehearsal"
#define FREEZE_TIMEOUT_MS 5000
#define POLITE_TIMEOUT_MS 3000
#define KILL_TIMEOUT_MS 5000

static int cgroup_fd, rehearsal_fd, freeze_fd, events_fd;
static bool frozen;

bool workload_prepare(void)
{
    if (!system_make_folder(CGROUP, 0755) || !system_make_folder(REHEARSAL_CGROUP, 0755))
        return false;
    rehearsal_fd = open(REHEARSAL_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cgroup_fd = open(CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    freeze_fd = openat(cgroup_fd, "cgroup.freeze", O_WRONLY | O_CLOEXEC);
    events_fd = openat(cgroup_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    return (rehearsal_fd >= 0 && freeze_fd >= 0 && events_fd >= 0) ||
           problem_errno("opening " CGROUP);
}

int workload_cgroup_fd(void)
{
    return cgroup_fd;
}

int workload_rehearsal_cgroup_fd(void)
{
    return rehearsal_fd;
}

static bool has_state(const char *state)
{
    char text[128] = "";
    return pread(events_fd, text, sizeof text - 1, 0) > 0 && strstr(text, state);
}

static bool wait_for_state(const char *state, int64_t timeout_ms)
{
    Deadline deadline = deadline_in(timeout_ms);
    while (!has_state(state))
        if (deadline_left(deadline) == 0 || !fd_wait(events_fd, POLLPRI, deadline))
            return has_state(state);
    return true;
}

bool workload_is_empty(void)
{
    return has_state("populated 0");
}

bool workload_is_frozen(void)
{
    return frozen;
}

static bool set_frozen(bool wanted)
{
    if (frozen != wanted && pwrite(freeze_fd, wanted ? "1" : "0", 1, 0) != 1)
        return problem_errno("writing cgroup.freeze");
    frozen = wanted;
    return true;
}

bool workload_freeze(void)
{
    if (!set_frozen(true))
        return false;
    if (wait_for_state("frozen 1", FREEZE_TIMEOUT_MS))
        return true;
    return workload_thaw() && problem("some did not stop within %d ms", FREEZE_TIMEOUT_MS);
}

bool workload_thaw(void)
{
    return set_frozen(false);
}

void workload_end(void)
{
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
    workload_thaw();
    wait_for_state("populated 0", POLITE_TIMEOUT_MS);
    kill(-1, SIGKILL);
    wait_for_state("populated 0", KILL_TIMEOUT_MS);
}
