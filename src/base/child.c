#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/offline.h"

#define OUTPUT_MAX 65536
#define QUOTED_ERROR_MAX 600

struct Child {
    pid_t pid;
    int pidfd;
};

typedef struct {
    const ChildOptions *options;
    const char *const *environment;
    int null_fd;
    pid_t parent, pid;
    volatile int failure; /* an errno; the child shares our memory until exec */
    GAsyncQueue *done;
} Launch;

/* Moves each descriptor out of the way first, since a source may be another's destination. */
static bool arrange_fds(const Launch *launch)
{
    const ChildOptions *options = launch->options;
    int count = MAX((int)options->fd_count, 3);
    int moved[CHILD_MAX_FDS];
    for (int i = 0; i < count; i++) {
        bool given = (size_t)i < options->fd_count && options->fds[i] >= 0;
        moved[i] = fcntl(given ? options->fds[i] : launch->null_fd, F_DUPFD_CLOEXEC, count);
        if (moved[i] < 0)
            return false;
    }
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

/* Runs after vfork: no allocation and no lock. */
G_GNUC_NORETURN G_GNUC_NO_INLINE static void become_child(Launch *launch)
{
    const ChildOptions *options = launch->options;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
    sigset_t none;
    sigemptyset(&none);

    /* Confinement holds a descriptor of its own, which arrange_fds() may overwrite. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launch->parent &&
        (!options->confinement || confinement_apply(options->confinement)) && arrange_fds(launch) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0) {
        if (options->confinement)
            confinement_exec(options->confinement, options->argv, launch->environment);
        else
            execve(options->argv[0], (char *const *)options->argv,
                   (char *const *)launch->environment);
    }
    launch->failure = errno ? errno : ESRCH;
    _exit(127);
}

G_GNUC_NO_INLINE static void launch_child(Launch *launch)
{
    /* The child inherits this flag, which belongs to the memory that it shares with us. */
    if (launch->options->small_pages)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    /* posix_spawn() can neither confine nor set a death signal, and fork() copies page tables. */
    pid_t pid = vfork(); // NOLINT(*vfork)
    if (pid == 0)
        become_child(launch); // NOLINT(*Vfork)
    if (pid < 0)
        launch->failure = errno;
    launch->pid = pid;
    if (launch->options->small_pages)
        prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
}

/* PR_SET_PDEATHSIG fires when the parent thread ends, so one that never does starts them all. */
static void *run_launcher(void *queue)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (;;) {
        Launch *launch = g_async_queue_pop(queue);
        launch_child(launch);
        g_autoptr(GAsyncQueue) done = g_async_queue_ref(launch->done);
        g_async_queue_push(done, launch);
    }
    return NULL;
}

static void launch_from_lasting_thread(Launch *launch)
{
    static GAsyncQueue *queue;
    static GMutex lock;
    if (gettid() == getpid()) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        launch_child(launch);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        return;
    }
    g_mutex_lock(&lock);
    if (!queue) {
        queue = g_async_queue_new();
        g_thread_unref(g_thread_new("launcher", run_launcher, queue));
    }
    g_mutex_unlock(&lock);

    g_autoptr(GAsyncQueue) done = g_async_queue_new();
    launch->done = done;
    g_async_queue_push(queue, launch);
    g_async_queue_pop(done);
}

Child *child_start(const ChildOptions *options, GError **error)
{
    if (options->fd_count > CHILD_MAX_FDS)
        return fail_null(error, "child.too_large", "%s would need more than %d descriptors",
                         options->argv[0], CHILD_MAX_FDS);
    if (options->confinement && !confinement_compile(options->confinement, error))
        return NULL;
    auto_fd null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0)
        return fail_errno_null(error, "cannot open /dev/null");

    g_auto(GStrv) environment =
        options->environment ? g_strdupv((char **)options->environment) : g_new0(char *, 1);
    if (offline_is_on())
        environment = g_environ_setenv(environment, OFFLINE_VARIABLE, "1", TRUE);
    Launch launch = { options, (const char *const *)environment, null_fd, .parent = getpid() };
    launch_from_lasting_thread(&launch);
    int pidfd = launch.failure ? -1 : (int)syscall(SYS_pidfd_open, launch.pid, 0);
    if (pidfd < 0) {
        int failure = launch.failure ? launch.failure : errno;
        if (launch.pid > 0) {
            kill(launch.pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(launch.pid, NULL, 0));
        }
        errno = failure;
        return fail_errno_null(error, "cannot start %s", options->argv[0]);
    }
    Child *child = g_new(Child, 1);
    *child = (Child){ launch.pid, pidfd };
    return child;
}

void child_free(Child *child)
{
    if (!child)
        return;
    child_kill(child);
    TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    fd_close(&child->pidfd);
    g_free(child);
}

pid_t child_pid(const Child *child)
{
    return child->pid;
}

int child_exit_fd(const Child *child)
{
    return child->pidfd;
}

void child_kill(const Child *child)
{
    /* Only child_free() reaps, so the ID cannot have been reused. */
    kill(child->pid, SIGKILL);
}

int child_wait(const Child *child, Deadline deadline)
{
    siginfo_t info = { 0 };
    if (!fd_wait(child->pidfd, POLLIN, deadline) ||
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOWAIT)) < 0)
        return -1;
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

int child_capture_new(void)
{
    /* The seal makes writes past the end fail, which bounds what a child can make us hold. */
    auto_fd fd = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, OUTPUT_MAX) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)
        return -1;
    return fd_steal(&fd);
}

char *child_capture_text(int capture)
{
    g_autofree char *text = g_malloc0(OUTPUT_MAX + 1);
    return g_strdup(pread(capture, text, OUTPUT_MAX, 0) < 0 ? "" : text);
}

bool child_run(const ChildOptions *options, Deadline deadline, char **ret_output, GError **error)
{
    auto_fd output = child_capture_new();
    auto_fd complaints = child_capture_new();
    if (output < 0 || complaints < 0)
        return fail_errno(error, "cannot start %s", options->argv[0]);

    ChildOptions captured = *options;
    captured.fd_count = MAX(options->fd_count, 3);
    g_autofree int *fds = g_new(int, captured.fd_count);
    for (size_t i = 0; i < captured.fd_count; i++)
        fds[i] = i < options->fd_count ? options->fds[i] : -1;
    fds[1] = ret_output ? output : -1;
    fds[2] = complaints;
    captured.fds = fds;

    g_autoptr(Child) child = child_start(&captured, error);
    if (!child)
        return false;
    int status = child_wait(child, deadline);
    if (status < 0)
        return fail(error, "child.timeout", "%s did not finish in time", options->argv[0]);
    if (status != 0) {
        g_autofree char *text = child_capture_text(complaints);
        return fail(error, strstr(text, g_strerror(ENOSPC)) ? "disk.full" : "child.failed",
                    "%s ended with status %d: %.*s", options->argv[0], status, QUOTED_ERROR_MAX,
                    g_strstrip(text));
    }
    if (ret_output)
        *ret_output = child_capture_text(output);
    return true;
}
