#include "http/tls_socket.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "base/offline.h"
#include "base/paths.h"
#include "http/api.h"

#define SCHEME "tls://"
#define HOST_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_"
#define DIAL_TIMEOUT_MS 10000
#define REPORT_TIMEOUT_MS (2 * TLS_SOCKET_HANDSHAKE_MS)
#define MAX_REPORT_SIZE 16384

bool tls_socket_is_address(const char *text)
{
    return text[0] != '/' && !g_str_has_prefix(text, "unix://");
}

bool tls_socket_parse(const char *text, char **ret_host, uint16_t *ret_port, GError **error)
{
    const char *host = text + (g_str_has_prefix(text, SCHEME) ? strlen(SCHEME) : 0);
    bool bracketed = *host == '[';
    host += bracketed;
    size_t length = strspn(host, bracketed ? HOST_CHARACTERS ":" : HOST_CHARACTERS);
    const char *separator = bracketed ? "]:" : ":";
    guint64 port;
    if (length == 0 || !g_str_has_prefix(host + length, separator) ||
        !g_ascii_string_to_unsigned(host + length + strlen(separator), 10, 1, UINT16_MAX, &port,
                                    NULL))
        return fail(error, "address.invalid",
                    "'%.200s' is not a daemon's address\nWrite " SCHEME
                    "HOST:PORT, or unix:///PATH.",
                    text);
    *ret_host = g_strndup(host, length);
    *ret_port = (uint16_t)port;
    return true;
}

static bool make_pair(int type, int *ret_ours, int *ret_theirs, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot connect to kosa8-tls");
    *ret_ours = ends[0];
    *ret_theirs = ends[1];
    return true;
}

static Child *start_helper(const char *const words[static 3], int wire, int plain, int report,
                           GError **error)
{
    static const char *const passed[] = { "SSL_CERT_FILE",   "SSL_CERT_DIR",    "OPENSSL_CONF",
                                          "OPENSSL_MODULES", "LD_LIBRARY_PATH", "ASAN_OPTIONS",
                                          "UBSAN_OPTIONS" };
    g_auto(GStrv) environment = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(passed); i++)
        if (g_getenv(passed[i]))
            environment = g_environ_setenv(environment, passed[i], g_getenv(passed[i]), TRUE);
    g_autofree char *program = paths_program("kosa8-tls");
    const char *argv[] = { program, words[0], words[1], words[2], NULL };
    const int fds[] = { -1, -1, -1, wire, plain, report };
    return child_start(&(ChildOptions){ .argv = argv,
                                        .environment = (const char *const *)environment,
                                        .fds = fds,
                                        .fd_count = G_N_ELEMENTS(fds) },
                       error);
}

/* Returns only a helper that has reported success. */
static Child *start_and_hear(const char *const words[static 3], int wire, int plain, GError **error)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!make_pair(SOCK_SEQPACKET, &ours, &theirs, error))
        return NULL;
    g_autoptr(Child) helper = start_helper(words, wire, plain, theirs, error);
    if (!helper)
        return NULL;
    fd_close(&theirs);
    char text[MAX_REPORT_SIZE];
    ssize_t size = fd_read_some(ours, text, sizeof text, deadline_in(REPORT_TIMEOUT_MS));
    g_autoptr(json_t) report = size > 0 ? json_parse(text, (size_t)size, NULL) : NULL;
    if (!json_is_object(report))
        return fail_null(error, "tls.failed", "kosa8-tls did not answer\nRun `kosa8 doctor`.");
    if (json_object_size(report) == 0)
        return g_steal_pointer(&helper);
    api_error_from_json(report, error);
    return NULL;
}

bool tls_socket_check(const char *certificate, const char *key, GError **error)
{
    g_autoptr(Child) helper =
        start_and_hear((const char *[]){ "check", certificate, key }, -1, -1, error);
    return helper != NULL;
}

Child *tls_socket_accept(int wire, const char *certificate, const char *key, int *ret_plain,
                         GError **error)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!make_pair(SOCK_STREAM, &ours, &theirs, error))
        return NULL;
    Child *helper =
        start_and_hear((const char *[]){ "accept", certificate, key }, wire, theirs, error);
    if (helper)
        *ret_plain = fd_steal(&ours);
    return helper;
}

/* A socket, or -1 with errno. */
static int dial_one(const struct addrinfo *address)
{
    auto_fd fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure = 0;
    socklen_t size = sizeof failure;
    if (fd < 0 ||
        (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS) ||
        !fd_wait(fd, POLLOUT, deadline_in(DIAL_TIMEOUT_MS)) ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) < 0)
        return -1;
    errno = failure;
    return failure ? -1 : fd_steal(&fd);
}

static int dial(const char *host, uint16_t port, GError **error)
{
    g_autofree char *service = g_strdup_printf("%u", port);
    struct addrinfo *found = NULL;
    int code = getaddrinfo(host, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = dial_one(each);
    if (fd < 0)
        fail(error, "daemon.unreachable",
             "cannot reach a daemon at port %u of %s: %s\nCheck KOSA8_HOST, and that the daemon "
             "was started with --listen.",
             port, host, code ? gai_strerror(code) : g_strerror(errno));
    if (found)
        freeaddrinfo(found);
    return fd;
}

/* A helper ends by itself once its socket is closed, and the next connection reaps it. */
static void reap_later(Child *helper)
{
    static GMutex lock;
    static GQueue helpers;
    LOCK_SCOPE(&lock);
    for (unsigned left = helpers.length; left > 0; left--) {
        Child *earlier = g_queue_pop_head(&helpers);
        if (child_wait(earlier, deadline_in(0)) >= 0)
            child_free(earlier);
        else
            g_queue_push_tail(&helpers, earlier);
    }
    g_queue_push_tail(&helpers, helper);
}

int tls_socket_connect(const char *text, GError **error)
{
    g_autofree char *host = NULL;
    uint16_t port = 0;
    if (!tls_socket_parse(text, &host, &port, error) ||
        !offline_check("reach a remote daemon", error))
        return -1;
    auto_fd wire = dial(host, port, error);
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (wire < 0 || !make_pair(SOCK_STREAM, &ours, &theirs, error))
        return -1;
    const char *authority = g_getenv(TLS_AUTHORITY_VARIABLE);
    Child *helper = start_and_hear((const char *[]){ "connect", host, authority ? authority : "" },
                                   wire, theirs, error);
    if (!helper)
        return -1;
    reap_later(helper);
    return fd_steal(&ours);
}
