#include "hook/listener.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "base/acceptor.h"
#include "base/fd.h"
#include "base/text.h"

#define MAX_CONNECTIONS 1000
/* For the handshake and a first call with a good token. */
#define STRANGER_TIMEOUT_MS 30000
/* OpenShell pings every ten seconds. */
#define IDLE_TIMEOUT_MS 120000
#define READ_SIZE 16384

struct Listener {
    int fd;
    char *address;
    SSL_CTX *tls;
    const GrpcHandlers *handlers;
};

typedef struct {
    const Listener *listener;
    int fd;
    SSL *tls;
} Visit;

static int choose_h2(SSL *tls, const uint8_t **ret, uint8_t *ret_size, const uint8_t *offered,
                     unsigned size, void *unused)
{
    Reader list = reader_of(offered, size), name;
    while (reader_prefixed(&list, 1, &name))
        if (name.left == 2 && memcmp(name.at, "h2", 2) == 0) {
            *ret = name.at;
            *ret_size = 2;
            return SSL_TLSEXT_ERR_OK;
        }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *tls_context(const char *certificate, const char *key, GError **error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        SSL_CTX_use_certificate_chain_file(context, certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1) {
        SSL_CTX_free(context);
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        return fail_null(error, "certificate.invalid",
                         "cannot use %s with %s: %s\nName a PEM certificate and its own key.",
                         certificate, key, reason ? reason : "one cannot be read");
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_alpn_select_cb(context, choose_h2, NULL);
    return context;
}

Listener *listener_open(const char *address, const char *certificate, const char *key,
                        GError **error)
{
    const char *colon = strrchr(address, ':');
    uint64_t number;
    if (!text_parse_count("the port in --listen", colon ? colon + 1 : address, 0, UINT16_MAX,
                          &number, error))
        return NULL;
    g_autofree char *host = colon ? g_strndup(address, colon - address) : g_strdup("127.0.0.1");
    g_autofree char *bare = g_strstrip(g_strdelimit(g_strdup(host), "[]", ' '));
    uint16_t port = (uint16_t)number;
    auto_fd fd = acceptor_listen(bare, &port, error);
    SSL_CTX *tls = fd >= 0 && certificate ? tls_context(certificate, key, error) : NULL;
    if (fd < 0 || (certificate && !tls))
        return NULL;
    return g_memdup2(&(Listener){ fd_steal(&fd), g_strdup_printf("%s:%u", host, port), tls },
                     sizeof(Listener));
}

const char *listener_address(const Listener *listener)
{
    return listener->address;
}

static bool wait_for_tls(const Visit *visit, Deadline deadline)
{
    int problem = SSL_get_error(visit->tls, 0);
    return (problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE) &&
           fd_wait(visit->fd, problem == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline);
}

/* At least one byte, or 0 for any kind of end. */
static size_t receive(const Visit *visit, uint8_t *bytes, Deadline deadline)
{
    if (!visit->tls) {
        ssize_t size = fd_read_some(visit->fd, bytes, READ_SIZE, deadline);
        return size > 0 ? (size_t)size : 0;
    }
    size_t size = 0;
    while (!SSL_read_ex(visit->tls, bytes, READ_SIZE, &size))
        if (!wait_for_tls(visit, deadline))
            return 0;
    return size;
}

static bool transmit(const Visit *visit, const GByteArray *bytes, Deadline deadline)
{
    if (!visit->tls || bytes->len == 0)
        return fd_write_all(visit->fd, bytes->data, bytes->len, deadline);
    while (!SSL_write_ex(visit->tls, bytes->data, bytes->len, &(size_t){ 0 }))
        if (!wait_for_tls(visit, deadline))
            return false;
    return true;
}

static void converse(const Visit *visit)
{
    g_autoptr(GrpcConnection) connection = grpc_connection_new(visit->listener->handlers);
    g_autoptr(GByteArray) output = g_byte_array_new();
    uint8_t input[READ_SIZE];
    Deadline deadline = deadline_in(STRANGER_TIMEOUT_MS);
    for (bool open = connection != NULL; open && deadline_left(deadline) > 0;) {
        size_t size = receive(visit, input, deadline);
        open = size > 0 && grpc_connection_feed(connection, reader_of(input, size), output);
        if (grpc_connection_is_known(connection))
            deadline = deadline_in(IDLE_TIMEOUT_MS);
        open = transmit(visit, output, deadline) && open;
        g_byte_array_set_size(output, 0);
    }
}

static void serve_visit(void *context, int fd)
{
    const Listener *listener = context;
    Visit visit = { listener, fd, listener->tls ? SSL_new(listener->tls) : NULL };
    if (visit.tls)
        SSL_set_accept_state(visit.tls);
    if (!listener->tls || (visit.tls && SSL_set_fd(visit.tls, fd)))
        converse(&visit);
    SSL_free(visit.tls);
}

void listener_serve(Listener *listener, const GrpcHandlers *handlers)
{
    listener->handlers = handlers;
    acceptor_serve(listener->fd, MAX_CONNECTIONS, serve_visit, listener);
}
