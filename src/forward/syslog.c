/* syslog.c - RFC 5425. The protocol has no acknowledgement, so the connection's end serves as one.
 */
#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "forward/send.h"

#define DEFAULT_PORT 6514
/* For a receiver to refuse our certificate, which under TLS 1.3 follows the handshake. */
#define OBJECTION_MS 250
#define POLL_MS 10

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL, SSL_free)

static bool fail_tls(GError **error, const char *doing)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return fail(error, "sink.failed", "%s: %s", doing,
                reason            ? reason
                : errno == EAGAIN ? "it did not answer in time"
                : errno           ? g_strerror(errno)
                                  : "it closed the connection");
}

static int dial(const char *host, int port, GError **error)
{
    g_autofree char *service = g_strdup_printf("%d", port);
    struct addrinfo *found = NULL;
    int problem =
        getaddrinfo(host, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (problem) {
        fail(error, "sink.failed", "cannot look up %s: %s", host, gai_strerror(problem));
        return -1;
    }
    int fd = -1;
    const struct timeval limit = { CONNECT_SECONDS };
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
        fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
                        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0 ||
                        connect(fd, at->ai_addr, at->ai_addrlen) != 0))
            fd_close(&fd);
    }
    if (fd < 0) {
        errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
        fail_errno(error, "cannot connect to %s port %d", host, port);
    }
    freeaddrinfo(found);
    return fd;
}

static SSL *prepare(const json_t *sink, const char *host, GError **error)
{
    const char *authority = json_get_string(sink, "ca_file"), *unusable = NULL;
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        unusable = "cannot use TLS";
    else if (!(authority ? SSL_CTX_load_verify_file(context, authority)
                         : SSL_CTX_set_default_verify_paths(context)))
        unusable = "cannot use ca_file";
    else if (!SSL_CTX_use_certificate_chain_file(context, json_get_string(sink, "cert_file")))
        unusable = "cannot use cert_file";
    else if (!SSL_CTX_use_PrivateKey_file(context, json_get_string(sink, "key_file"),
                                          SSL_FILETYPE_PEM))
        unusable = "cannot use key_file";
    g_autoptr(SSL) tls = unusable ? NULL : SSL_new(context);
    if (!tls || !SSL_set1_host(tls, host) ||
        (!g_hostname_is_ip_address(host) && !SSL_set_tlsext_host_name(tls, host))) {
        fail_tls(error, unusable ? unusable : "cannot use TLS");
        return NULL;
    }
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    return g_steal_pointer(&tls);
}

static bool is_all_acknowledged(int fd)
{
    int unacknowledged = 1;
    return ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

/* Until the receiver's host has had every byte for a while, it must neither speak nor hang up. */
static bool await_silence(SSL *tls, int fd, Deadline deadline, GError **error)
{
    if (!fd_set_nonblocking(fd))
        return fail_errno(error, "cannot wait for it");
    for (Deadline quiet = DEADLINE_NEVER; deadline_left(quiet) != 0;) {
        char byte;
        errno = 0;
        if (fd_wait(fd, POLLIN, deadline_in(POLL_MS)) &&
            SSL_get_error(tls, SSL_read(tls, &byte, 1)) != SSL_ERROR_WANT_READ)
            return fail_tls(error, "it refused the entries, or our certificate");
        if (quiet == DEADLINE_NEVER && is_all_acknowledged(fd))
            quiet = deadline_in(OBJECTION_MS);
        if (deadline_left(deadline) == 0)
            return fail(error, "sink.failed", "it did not take the entries in time");
    }
    return true;
}

/* RFC 5425 4.4: a receiver closes when it reads our close_notify, and so all that came before. One
 * that closes with bytes unread sends a reset instead. */
static bool await_orderly_close(SSL *tls, int fd, Deadline deadline, GError **error)
{
    if (SSL_shutdown(tls) < 0)
        return fail_tls(error, "cannot end the connection");
    char ignored[256];
    ssize_t size;
    while ((size = fd_read_some(fd, ignored, sizeof ignored, deadline)) > 0 &&
           deadline_left(deadline) != 0)
        continue;
    return (size == 0 && is_all_acknowledged(fd)) ||
           fail(error, "sink.failed", "it did not confirm the entries by closing the connection");
}

bool send_to_syslog(const json_t *sink, Reader batch, GError **error)
{
    Deadline deadline = deadline_in(SEND_SECONDS * INT64_C(1000));
    g_autoptr(GUri) url = g_uri_parse(json_get_string(sink, "url"), G_URI_FLAGS_ENCODED, NULL);
    if (!url || !g_uri_get_host(url))
        return fail(error, "sink.invalid", "the sink's url has no host");
    const char *host = g_uri_get_host(url);
    g_autoptr(SSL) tls = prepare(sink, host, error);
    int port = g_uri_get_port(url);
    auto_fd fd = tls ? dial(host, port < 0 ? DEFAULT_PORT : port, error) : -1;
    if (fd < 0)
        return false;

    errno = 0;
    if (!SSL_set_fd(tls, fd) || SSL_connect(tls) != 1) {
        long verdict = SSL_get_verify_result(tls);
        return verdict == X509_V_OK ? fail_tls(error, "the TLS handshake failed")
                                    : fail(error, "sink.failed", "its certificate is refused: %s",
                                           X509_verify_cert_error_string(verdict));
    }
    size_t written;
    if (!SSL_write_ex(tls, batch.at, batch.left, &written))
        return fail_tls(error, "it refused the entries, or our certificate");
    return await_silence(tls, fd, deadline, error) && await_orderly_close(tls, fd, deadline, error);
}
