/* daemon.c - starts, stops and asks after kosa8d. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/image/volume.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "http/shared_socket.h"
#include "http/tls_socket.h"

#define QUIET_STOP_MS 3000
#define STOP_TIMEOUT_MS 600000

static void print_status(const json_t *status)
{
    const char *version = json_get_string(status, "version");
    const char *accelerator = json_get_string(status, "accelerator");
    print_line("kosa8d %s is running as process %d", version ? version : "?",
               (int)json_get_integer(status, "pid", 0));
    print_line("State folder: %s", json_get_string(status, "home"));
    static const char *const listeners[] = { "listen_tls", "listen_unix" };
    for (size_t i = 0; i < G_N_ELEMENTS(listeners); i++) {
        const char *address = json_get_string(status, listeners[i]);
        if (address && *address)
            print_line("Listens at:   %s", address);
    }
    print_line("Accelerator:  %s", accelerator ? accelerator : "chosen with the first sandbox");
    print_line("Sandboxes:    %d, of which %d running",
               (int)json_get_integer(status, "sandboxes", 0),
               (int)json_get_integer(status, "running", 0));
    print_line("Spares:       %d", (int)json_get_integer(status, "spares", 0));
    if (g_strcmp0(version, KOSA8_VERSION) != 0)
        print_notice("this is kosa8 " KOSA8_VERSION "; run `kosa8 daemon stop` to change over");
}

static bool show_status(Invocation *call, bool running, GError **error)
{
    g_autoptr(json_t) status =
        running ? client_call("GET", "/v1/status", NULL, error) : json_object();
    if (!status)
        return false;
    g_autofree char *home =
        launch_shared_address() ? g_strdup(launch_shared_address()) : paths_home();
    json_object_set_new(status, "home", json_string_nocheck(home));
    json_object_set_new(status, "state", json_string(running ? "running" : "stopped"));
    if (call->json)
        print_json(status);
    else if (running)
        print_status(status);
    else
        print_line("kosa8d is not running for %s", home);
    return true;
}

/* *ret_fd is a connection, or -1 if there is no daemon. */
static bool look_for_daemon(int *ret_fd, pid_t *ret_pid, GError **error)
{
    *ret_fd = launch_find_daemon(ret_pid, error);
    if (error_is(*error, "daemon.not_running"))
        g_clear_error(error);
    return !*error;
}

static bool check_own_daemon(GError **error)
{
    return (!launch_shared_address() && !client_token()) ||
           fail(error, "access.denied",
                "only the daemon's own user can do that, in person\nUnset " SHARED_HOST_VARIABLE
                " and KOSA8_TOKEN.");
}

typedef struct {
    const char *const *addresses;
    const char *certificate, *key;
} Listeners;

static bool check_listeners(Invocation *call, const Listeners *wanted, GError **error)
{
    unsigned over_tls = 0, count = 0;
    for (; wanted->addresses[count]; count++)
        over_tls += tls_socket_is_address(wanted->addresses[count]);
    if (over_tls > 1 || count - over_tls > 1)
        return command_misused(call, error, "--listen takes one address of each kind");
    if (over_tls && !(wanted->certificate && wanted->key))
        return command_misused(call, error, "--listen on a port needs --tls-cert and --tls-key");
    return over_tls || !(wanted->certificate || wanted->key) ||
           command_misused(call, error, "--tls-cert and --tls-key go with --listen tls://IP:PORT");
}

static void set_path(const char *variable, const char *path)
{
    g_autofree char *absolute = path ? g_canonicalize_filename(path, NULL) : NULL;
    if (absolute)
        g_setenv(variable, absolute, TRUE);
}

/* The daemon that is about to be started inherits the variables. */
static bool ask_to_listen(const Listeners *wanted, GError **error)
{
    auto_fd connection = -1;
    if (!check_own_daemon(error) || !look_for_daemon(&connection, NULL, error))
        return false;
    if (connection >= 0)
        return fail(error, "daemon.exists",
                    "the daemon is running already, so --listen would do nothing\n"
                    "Run `kosa8 daemon stop` first.");
    for (const char *const *address = wanted->addresses; *address; address++)
        g_setenv(tls_socket_is_address(*address) ? TLS_LISTEN_VARIABLE : SHARED_LISTEN_VARIABLE,
                 *address, TRUE);
    set_path(TLS_CERTIFICATE_VARIABLE, wanted->certificate);
    set_path(TLS_PRIVATE_VARIABLE, wanted->key);
    return true;
}

static bool run_start(Invocation *call, GError **error)
{
    Listeners listeners = { 0 };
    const char *const *folders;
    const Option options[] = {
        { "allow-mount", 0, OPTION_LIST, &folders, "DIR[:rw]",
          "Let sandboxes mount what is in DIR; read-only without :rw" },
        { "listen", 0, OPTION_LIST, &listeners.addresses, "ADDRESS",
          "Also serve tokens at tls://IP:PORT, or the policy's people at unix://PATH" },
        { "tls-cert", 0, OPTION_TEXT, &listeners.certificate, "FILE",
          "The listener's certificate chain, as PEM" },
        { "tls-key", 0, OPTION_TEXT, &listeners.key, "FILE", "Its private key, as PEM" },
        { 0 },
    };
    return command_parse(call, options, 0, 0, error) && check_listeners(call, &listeners, error) &&
           (!listeners.addresses[0] || ask_to_listen(&listeners, error)) &&
           (!folders[0] || (check_own_daemon(error) && volume_allow_mounts(folders, error))) &&
           show_status(call, true, error);
}

static bool run_status(Invocation *call, GError **error)
{
    auto_fd connection = -1;
    if (!command_parse(call, NULL, 0, 0, error) || !look_for_daemon(&connection, NULL, error))
        return false;
    call->exit_status = connection < 0;
    return show_status(call, connection >= 0, error);
}

/* A signal and not a request, so that it works whatever the daemon's version or state. */
static bool end_process(pid_t pid, GError **error)
{
    auto_fd process = pidfd_open(pid, 0);
    if (process < 0 || pidfd_send_signal(process, SIGTERM, NULL, 0) < 0)
        return errno == ESRCH || fail_errno(error, "cannot signal the daemon, process %d", pid);
    if (fd_wait(process, POLLIN, deadline_in(QUIET_STOP_MS)))
        return true;
    print_notice("waiting while the daemon suspends its sandboxes");
    return fd_wait(process, POLLIN, deadline_in(STOP_TIMEOUT_MS)) ||
           fail(error, "daemon.timeout",
                "the daemon has not stopped\n`kill -9 %d` ends it; sandboxes keep their synced "
                "files.",
                pid);
}

static bool run_stop(Invocation *call, GError **error)
{
    auto_fd connection = -1;
    pid_t pid = 0;
    if (!command_parse(call, NULL, 0, 0, error) || !check_own_daemon(error) ||
        !look_for_daemon(&connection, &pid, error))
        return false;
    if (connection < 0)
        return show_status(call, false, error);
    fd_close(&connection);
    if (!end_process(pid, error))
        return false;
    if (call->json)
        return show_status(call, false, error);
    print_line("kosa8d has stopped");
    return true;
}

static const Command *const subcommands[] = {
    &(const Command){ "start", "Start the daemon, as any other command would", "[OPTIONS]",
                      "kosa8 daemon start", run_start, .reports = true },
    &(const Command){ "stop", "Suspend every sandbox, and end the daemon", "[OPTIONS]",
                      "kosa8 daemon stop", run_stop, .reports = true },
    &(const Command){ "status", "Say whether the daemon runs; the exit status is 1 if not",
                      "[OPTIONS]", "kosa8 daemon status --json", run_status, .reports = true },
    NULL,
};

const Command daemon_command = {
    .name = "daemon",
    .summary = "Start, stop or ask after the daemon",
    .subcommands = subcommands,
};
