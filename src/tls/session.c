#include "tls/session.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>

#include "http/tls_socket.h"

/* A peer that has vanished is noticed after about two minutes. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 15
#define KEEPALIVE_PROBES 4

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

static const char *first_reason(const char *otherwise)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : otherwise;
}

static void *fail_to_set_up(GError **error)
{
    return fail_null(error, "tls.failed", "OpenSSL cannot set up TLS: %s\nCheck its configuration.",
                     first_reason("no reason was given"));
}

static SSL_CTX *context_new(const SSL_METHOD *method, GError **error)
{
    static char no_password[] = "";
    g_autoptr(SSL_CTX) context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION))
        return fail_to_set_up(error);
    SSL_CTX_set_default_passwd_cb_userdata(context, no_password);
    /* No other process could resume the session. */
    SSL_CTX_set_num_tickets(context, 0);
    return g_steal_pointer(&context);
}

SSL *session_for_server(const char *certificate, const char *key, GError **error)
{
    g_autoptr(SSL_CTX) context = context_new(TLS_server_method(), error);
    if (!context)
        return NULL;
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return fail_null(error, "certificate.invalid",
                         "cannot use %s with %s: %s\nName a PEM certificate and its own key, "
                         "without a passphrase.",
                         certificate, key, first_reason("one cannot be read"));
    SSL *tls = SSL_new(context);
    if (!tls)
        return fail_to_set_up(error);
    SSL_set_accept_state(tls);
    return tls;
}

static bool expect_host(SSL *tls, const char *host)
{
    if (g_hostname_is_ip_address(host))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
}

SSL *session_for_client(const char *host, const char *authority, GError **error)
{
    g_autoptr(SSL_CTX) context = context_new(TLS_client_method(), error);
    if (!context)
        return NULL;
    if (*authority && SSL_CTX_load_verify_file(context, authority) != 1)
        return fail_null(error, "certificate.invalid",
                         "cannot use %s: %s\nSet " TLS_AUTHORITY_VARIABLE
                         " to a file of PEM certificates.",
                         authority, first_reason("it cannot be read"));
    if (!*authority)
        SSL_CTX_set_default_verify_paths(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL *tls = SSL_new(context);
    if (!tls || !expect_host(tls, host)) {
        SSL_free(tls);
        return fail_to_set_up(error);
    }
    SSL_set_connect_state(tls);
    return tls;
}

short session_wants(const SSL *tls, int result)
{
    switch (SSL_get_error(tls, result)) {
    case SSL_ERROR_WANT_READ:
        return POLLIN;
    case SSL_ERROR_WANT_WRITE:
        return POLLOUT;
    default:
        return 0;
    }
}

static bool tune(int wire)
{
    static const struct {
        int level, name, value;
    } options[] = {
        { IPPROTO_TCP, TCP_NODELAY, 1 },
        { SOL_SOCKET, SO_KEEPALIVE, 1 },
        { IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S },
        { IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S },
        { IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (setsockopt(wire, options[i].level, options[i].name, &options[i].value, sizeof(int)) < 0)
            return false;
    return fd_set_nonblocking(wire);
}

static bool fail_handshake(const SSL *tls, const char *otherwise, GError **error)
{
    long verdict = SSL_get_verify_result(tls);
    if (verdict != X509_V_OK)
        return fail(error, "certificate.denied",
                    "the daemon's certificate is not trusted, so nothing was sent: %s\nUse a name "
                    "that it holds in KOSA8_HOST, and set " TLS_AUTHORITY_VARIABLE
                    " to the certificate of its issuer.",
                    X509_verify_cert_error_string(verdict));
    return fail(error, "daemon.unreachable",
                "the TLS handshake failed: %s\nCheck that KOSA8_HOST names a kosa8 daemon. It may "
                "be busy, or its kosa8d.log may say that its certificate is unusable.",
                first_reason(otherwise));
}

bool session_shake_hands(SSL *tls, int wire, GError **error)
{
    if (!tune(wire) || !SSL_set_fd(tls, wire))
        return fail_errno(error, "cannot set up the connection");
    Deadline deadline = deadline_in(TLS_SOCKET_HANDSHAKE_MS);
    ERR_clear_error();
    for (int result; (result = SSL_do_handshake(tls)) != 1;) {
        short events = session_wants(tls, result);
        if (!events)
            return fail_handshake(tls, "the connection was closed", error);
        if (deadline_left(deadline) == 0 || !fd_wait(wire, events, deadline))
            return fail_handshake(tls, "it took too long", error);
    }
    return true;
}
