/* kosa8-tls - speaks TLS for one connection to the API. http/tls_socket.h says how it is started.
 * It keeps the peer's handshake, and the listener's key, out of the daemon and the CLI. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "http/api.h"
#include "http/tls_socket.h"
#include "tls/relay.h"
#include "tls/session.h"

static bool confine(bool reads_authorities, GError **error)
{
    g_autoptr(Confinement) confinement = confinement_new();
    const char *folder = g_getenv(X509_get_default_cert_dir_env());
    if (reads_authorities)
        confinement_allow_path(confinement, folder ? folder : X509_get_default_cert_dir(),
                               CONFINE_READ);
    /* Its own session, so that Ctrl-C is the CLI's to handle. */
    if (setsid() < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(error, "cannot set up kosa8-tls");
    return confinement_enter(confinement, error);
}

static bool report(const GError *error)
{
    g_autoptr(json_t) message = error ? api_error_to_json(error) : json_object();
    g_autofree char *text = json_canonical(message);
    return fd_write_all(TLS_REPORT_FD, text, strlen(text), DEADLINE_NEVER) && !error;
}

int main(int argc, char **argv)
{
    static const char *const modes[] = { "accept", "check", "connect", NULL };
    if (argc != 4 || !g_strv_contains(modes, argv[1]) || fcntl(TLS_REPORT_FD, F_GETFD) < 0) {
        fputs("kosa8-tls is started by kosa8 and kosa8d; try `kosa8 daemon start --help`\n",
              stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    bool connects = g_str_equal(argv[1], "connect"), only_checks = g_str_equal(argv[1], "check");
    g_autoptr(GError) error = NULL;
    SSL *tls = connects ? session_for_client(argv[2], argv[3], &error)
                        : session_for_server(argv[2], argv[3], &error);
    bool ready = tls && confine(connects && !*argv[3], &error) && !only_checks &&
                 session_shake_hands(tls, TLS_WIRE_FD, &error);
    if (report(error) && ready)
        relay_run(tls, TLS_PLAIN_FD);
    /* Exit handlers may need what the confinement has taken away. */
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}
