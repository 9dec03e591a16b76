#include "cli/confined.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "crypto/provider.h"

/* It fits a pipe, so the child never waits for us. */
typedef struct {
    char code[64], cause[3000], fix[1000];
} Failure;

/* Not least the connection to the daemon. */
static void close_all_but(int a, int b, int c)
{
    int last = MAX(a, MAX(b, c));
    close(STDIN_FILENO);
    for (int fd = STDERR_FILENO + 1; fd < last; fd++)
        if (fd != a && fd != b && fd != c)
            close(fd);
    close_range((unsigned)last + 1, ~0U, 0);
}

static bool enter(const ConfinedJob *job, GError **error)
{
    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_path(confinement, job->folder, job->access);
    confinement_allow_calls(confinement, "readlinkat");
    if (job->access == CONFINE_WRITE) {
        confinement_allow_calls(confinement, "mkdirat symlinkat unlinkat renameat renameat2 fchmod "
                                             "umask syncfs");
        /* By descriptor alone, since Landlock would not limit it by path. */
        confinement_allow_call_with(confinement, "utimensat", 1, 0);
    }
    return provider_load(error) && confinement_enter(confinement, error);
}

G_GNUC_NORETURN static void become_child(const ConfinedJob *job, int errors)
{
    g_autoptr(GError) error = NULL;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_all_but(job->fds[0], job->fds[1], errors);
    bool ok = enter(job, &error) && job->run(job->context, &error) &&
              (fflush(stdout) == 0 || errno == EPIPE || fail_errno(&error, "cannot print"));
    if (!ok) {
        Failure failure = { 0 };
        g_autofree char *cause = error_cause(error);
        g_strlcpy(failure.code, error_code(error), sizeof failure.code);
        g_strlcpy(failure.cause, cause, sizeof failure.cause);
        g_strlcpy(failure.fix, error_fix(error) ?: "", sizeof failure.fix);
        _exit(fd_write_all(errors, &failure, sizeof failure, DEADLINE_NEVER) ? 1 : 2);
    }
    _exit(0);
}

bool confined_start(ConfinedJob *job, GError **error)
{
    int ends[2];
    fflush(NULL);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    job->pid = fork();
    if (job->pid < 0)
        return fail_errno(error, "cannot start a process");
    if (job->pid == 0)
        become_child(job, theirs);
    job->errors = fd_steal(&ours);
    return true;
}

bool confined_finish(ConfinedJob *job, GError **error)
{
    Failure failure;
    bool explained = fd_read_all(job->errors, &failure, sizeof failure, DEADLINE_NEVER);
    fd_close(&job->errors);
    int status = -1;
    while (waitpid(job->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    /* A job that only prints is done when its reader, such as a pager, has had enough. */
    if (status == 0 || (job->access == CONFINE_READ && status == SIGPIPE))
        return true;
    if (!explained)
        return fail(error, "confine.failed", "a confined process ended early (status %d)", status);
    failure.code[sizeof failure.code - 1] = '\0';
    return fail(error, failure.code, failure.fix[0] ? "%.*s\n%.*s" : "%.*s%.*s",
                (int)sizeof failure.cause, failure.cause, (int)sizeof failure.fix, failure.fix);
}
