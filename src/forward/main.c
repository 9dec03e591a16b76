/* kosa8-forward - sends the batch of audit entries on standard input to the sink in $KOSA8_SINK.
 * It keeps libcurl, the sink's credentials and the sink's bytes out of the daemon. */
#include <linux/sockios.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/file.h"
#include "base/offline.h"
#include "crypto/provider.h"
#include "forward/send.h"

/* A full batch and then the largest entry, with each of its bytes escaped twice. */
#define MAX_BATCH_SIZE (8 << 20)

static bool confine(const json_t *sink, GError **error)
{
    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_dialling(confinement);
    /* For libcurl's resolver. Each end of such a pair can reach only the other. */
    confinement_allow_call_with(confinement, "socketpair", 1, SOCK_STREAM);
    confinement_allow_call_with(confinement, "ioctl", 1, SIOCOUTQ);
    const char *paths[] = {
        json_get_string(sink, "ca_file"),  json_get_string(sink, "cert_file"),
        json_get_string(sink, "key_file"), json_get_string(sink, "token_file"),
        g_getenv("SSL_CERT_FILE"),         g_getenv("SSL_CERT_DIR"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i])
            confinement_allow_path(confinement, paths[i], CONFINE_READ);
    return provider_load(error) && confinement_enter(confinement, error);
}

static bool forward(const json_t *sink, GError **error)
{
    size_t size = 0;
    g_autofree char *batch = file_read("/proc/self/fd/0", MAX_BATCH_SIZE, &size, error);
    if (!batch || !offline_check("forward the log", error) || !confine(sink, error))
        return false;
    return g_str_equal(json_get_string(sink, "type"), "syslog")
               ? send_to_syslog(sink, reader_of(batch, size), error)
               : send_over_https(sink, reader_of(batch, size), error);
}

int main(int argc, char **argv)
{
    const char *settings = g_getenv("KOSA8_SINK");
    g_autoptr(json_t) sink = settings ? json_parse(settings, strlen(settings), NULL) : NULL;
    if (argc > 1 || !json_get_string(sink, "type") || !json_get_string(sink, "url")) {
        fputs("kosa8-forward is started by kosa8d; try `kosa8 audit status`\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    g_autoptr(GError) error = NULL;
    if (!forward(sink, &error)) {
        g_autofree char *cause = error_cause(error);
        fprintf(stderr, "%s\n", cause);
    }
    /* Exit handlers may need what the confinement has taken away. */
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}
