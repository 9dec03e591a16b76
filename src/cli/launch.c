#include "cli/launch.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "http/api.h"
#include "http/shared_socket.h"
#include "http/tls_socket.h"

/* Longer than a new daemon waits for an old one to finish suspending its sandboxes. */
#define START_TIMEOUT_MS 330000
#define MAX_REPORT_SIZE 8192

const char *launch_shared_address(void)
{
    const char *address = g_getenv(SHARED_HOST_VARIABLE);
    return address && *address ? address : NULL;
}

bool launch_is_remote(void)
{
    return launch_shared_address() && tls_socket_is_address(launch_shared_address());
}

int launch_find_daemon(pid_t *ret_pid, GError **error)
{
    if (launch_is_remote())
        return tls_socket_connect(launch_shared_address(), error);
    if (launch_shared_address())
        return shared_socket_connect(launch_shared_address(), error);
    g_autofree char *home = paths_home();
    auto_fd fd = api_connect(home);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        fail(error, "daemon.not_running",
             "no daemon is running for %s\nAny command starts it, as does `kosa8 daemon start`.",
             home);
    else if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        fail_errno(error, "cannot reach the daemon in %s\nSet KOSA8_HOME to a folder of your own.",
                   home);
    else if (peer.uid != geteuid()) /* It would be sent our secrets and our files. */
        fail(error, "daemon.denied",
             "the daemon in %s belongs to another user\nSet KOSA8_HOME to a folder of your own.",
             home);
    else {
        if (ret_pid)
            *ret_pid = peer.pid;
        return fd_steal(&fd);
    }
    return -1;
}

/* Out of our session, so that a Ctrl-C or a closed terminal does not reach it. */
static void leave_session(void *unused)
{
    setsid();
}

/* The daemon closes its standard error once it listens; before that, it says there why not.
 * This always gives an error, for use if the daemon then does not answer. */
static bool read_report(int fd, GError **error)
{
    char report[MAX_REPORT_SIZE];
    size_t held = 0;
    Deadline deadline = deadline_in(START_TIMEOUT_MS);
    ssize_t size = 0;
    while (held < sizeof report &&
           (size = fd_read_some(fd, report + held, sizeof report - held, deadline)) > 0)
        held += (size_t)size;
    if (size < 0)
        return fail(error, "daemon.timeout",
                    "the daemon did not start in time\nRun `kosa8 doctor`.");
    const char *last = memrchr(report, '\n', held);
    g_autoptr(json_t) failure =
        last ? json_parse(last, held - (size_t)(last - report), NULL) : NULL;
    if (failure)
        return api_error_from_json(failure, error);
    return fail(error, "daemon.failed", "the daemon ended as it started%s%.*s\nRun `kosa8 doctor`.",
                held ? ": " : "", (int)held, report);
}

int launch_reach_daemon(GError **error)
{
    g_autoptr(GError) failure = NULL;
    int fd = launch_find_daemon(NULL, &failure);
    if (!error_is(failure, "daemon.not_running")) {
        if (failure)
            g_propagate_error(error, g_steal_pointer(&failure));
        return fd;
    }

    g_clear_error(&failure);
    g_autofree char *program = paths_program("kosa8d");
    char *argv[] = { program, "--background", NULL };
    auto_fd report = -1;
    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, leave_session, NULL,
                                  NULL, NULL, NULL, &report, &failure)) {
        fail(error, "daemon.failed", "cannot start the daemon: %s\nkosa8d belongs beside kosa8.",
             failure->message);
        return -1;
    }
    /* Whichever daemon won a race to start will do, so the report matters only if none answers. */
    read_report(report, &failure);
    fd = launch_find_daemon(NULL, NULL);
    if (fd < 0)
        g_propagate_error(error, g_steal_pointer(&failure));
    return fd;
}
