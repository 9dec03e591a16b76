/* main.c - kosa8d, the daemon: one for each state folder. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "crypto/provider.h"
#include "daemon/access/presence.h"
#include "daemon/home.h"
#include "daemon/journal.h"
#include "daemon/mcp.h"
#include "daemon/process.h"
#include "daemon/remote.h"
#include "daemon/server.h"
#include "docker/docker.h"
#include "http/api.h"
#include "http/shared_socket.h"
#include "sandbox/audit.h"
#include "sandbox/governance.h"

#define USAGE                                                                                      \
    "Usage: kosa8d [--version]\n\n"                                                                \
    "Serves the sandboxes in $KOSA8_HOME, in the foreground, until SIGTERM.\n"                     \
    "There is seldom a need: any kosa8 command starts it in the background.\n"

typedef struct {
    bool background; /* started by the CLI, which reads our standard error until it closes */
    Home home;
    Service service;
    int signals, listener, docker_listener, tls_listener;
    const char *shared_address; /* or NULL */
    int shared_listener;
} Daemon;

static bool listen_for_others(Daemon *daemon, GError **error)
{
    const char *address = g_getenv(SHARED_LISTEN_VARIABLE);
    daemon->shared_listener = -1;
    if (!address || !*address)
        return true;
    daemon->shared_listener = shared_socket_listen(address, error);
    daemon->shared_address = address;
    daemon->service.gate.shared = true;
    return daemon->shared_listener >= 0;
}

static bool start(Daemon *daemon, char **argv, GError **error)
{
    if (!process_start_clean(argv, error) || !provider_check(error) ||
        !routes_check(api_routes, error) || !home_claim(&daemon->home, error))
        return false;
    journal_start();
    daemon->signals = process_watch_signals(error);
    if (daemon->signals < 0)
        return false;

    const char *home = daemon->home.path;
    g_autofree char *audit_folder = g_build_filename(home, "audit", NULL);
    AuditLog *audit = audit_log_open(audit_folder, error);
    if (!audit)
        return false;
    daemon->service = (Service){ .gate = gate_for_this_user(audit), .routes = api_routes };
    gate_note(&daemon->service.gate, "daemon.start");
    daemon->service.engine = engine_open(home, audit, error);
    if (!daemon->service.engine)
        return false;
    daemon->service.gate.approvals = approvals_open(daemon->service.engine, home, audit, error);
    if (!daemon->service.gate.approvals || !mcp_start(&daemon->service, error))
        return false;

    if (!remote_listen(&daemon->tls_listener, error) || !listen_for_others(daemon, error))
        return false;
    presence_watch(daemon->service.engine);
    daemon->docker_listener = api_listen(home, DOCKER_SOCKET_NAME);
    if (daemon->docker_listener < 0)
        return fail_errno(error, "cannot listen on %s/" DOCKER_SOCKET_NAME, home);
    daemon->listener = api_listen(home, API_SOCKET_NAME);
    if (daemon->listener < 0)
        return fail_errno(error, "cannot listen on %s/" API_SOCKET_NAME, home);
    return !daemon->background || journal_move_to_file(home, error);
}

static void report(const Daemon *daemon, const GError *error)
{
    g_autoptr(json_t) failure = api_error_to_json(error);
    g_autofree char *text = json_canonical(failure);
    /* The CLI looks for JSON on the last line, since messages may have come before. */
    if (daemon->background)
        fprintf(stderr, "\n%s", text);
    else
        fprintf(stderr, "kosa8d: %s [%s]\n", error->message, error_code(error));
}

/* False if the state folder is gone, and with it any way to reach or to save the sandboxes. */
static bool serve_until_stopped(Daemon *daemon, Server *server)
{
    enum {
        SIGNALS,
        WATCH,
        LISTENER,
        SHARED,
        DOCKER,
        TLS,
        COUNT
    };
    struct pollfd watched[COUNT] = {
        [SIGNALS] = { daemon->signals, POLLIN },
        [WATCH] = { daemon->home.watch_fd, POLLIN },
        [LISTENER] = { daemon->listener, POLLIN },
        [SHARED] = { daemon->shared_listener, POLLIN },
        [DOCKER] = { daemon->docker_listener, POLLIN },
        [TLS] = { daemon->tls_listener, POLLIN },
    };
    for (;;) {
        if (poll(watched, COUNT, -1) <= 0)
            continue;
        if (watched[WATCH].revents && home_was_deleted(&daemon->home))
            return false;
        if (watched[SIGNALS].revents)
            return true;
        if (watched[LISTENER].revents)
            server_accept(server, daemon->listener, FACE_NATIVE);
        if (watched[SHARED].revents)
            server_accept(server, daemon->shared_listener, FACE_NATIVE);
        if (watched[DOCKER].revents)
            server_accept(server, daemon->docker_listener, FACE_DOCKER);
        if (watched[TLS].revents)
            server_accept(server, daemon->tls_listener, FACE_TLS);
    }
}

static void stop(Daemon *daemon, Server *server)
{
    home_remove(&daemon->home, API_SOCKET_NAME);
    home_remove(&daemon->home, DOCKER_SOCKET_NAME);
    fd_close(&daemon->listener);
    fd_close(&daemon->docker_listener);
    fd_close(&daemon->tls_listener);
    if (daemon->shared_address)
        shared_socket_remove(daemon->shared_address);
    fd_close(&daemon->shared_listener);
    engine_shut_down(daemon->service.engine);
    server_drain(server);
    gate_note(&daemon->service.gate, "daemon.stop");
    engine_flush_audit(daemon->service.engine);
    g_message("stopped");
}

int main(int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "";
    Daemon daemon = { .background = g_str_equal(option, "--background"), .home.pid_fd = -1 };
    if (g_str_equal(option, "--version"))
        return puts("kosa8d " KOSA8_VERSION) < 0;
    if (g_str_equal(option, "--help"))
        return fputs(USAGE, stdout) < 0;
    if (argc > 1 && !daemon.background) {
        fputs(USAGE, stderr);
        return 2;
    }

    g_autoptr(GError) error = NULL;
    if (start(&daemon, argv, &error)) {
        g_message("kosa8d " KOSA8_VERSION " serves %s as process %d", daemon.home.path, getpid());
        Server *server = server_new(&daemon.service);
        if (!serve_until_stopped(&daemon, server))
            _exit(EXIT_FAILURE);
        stop(&daemon, server);
        /* The policy may be why it stopped, and a service manager should hear so. */
        if (!governance_refresh(daemon.service.engine, &error))
            g_message("%s [%s]", error->message, error_code(error));
    } else {
        report(&daemon, error);
    }
    if (daemon.home.pid_fd >= 0)
        home_remove(&daemon.home, API_PID_NAME);
    /* Other threads may still run, so no library may be torn down beneath them. */
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}
