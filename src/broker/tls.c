#include "broker/tls.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "egress/authority.h"

static const uint8_t only_http_1_1[] = "\x08http/1.1";

static GMutex lock;
static SSL_CTX *client_context, *server_context;
static char *client_certificates; /* that client_context was made with */
static Authority *authority;      /* a sandbox's CA never changes */

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Many servers close without notice. HTTP's own framing shows whether a message was cut. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CLEANSE_PLAINTEXT | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static void trust_system(SSL_CTX *context)
{
    /* Debian also keeps each root under its hash, so only the one needed has to be read. */
    g_autofree char *bundle =
        g_build_filename(X509_get_default_cert_dir(), "ca-certificates.crt", NULL);
    g_autoptr(BIO) debian = BIO_new_file(bundle, "r");
    if (debian)
        SSL_CTX_set_default_verify_dir(context);
    else
        SSL_CTX_set_default_verify_paths(context);
}

static void trust_also(SSL_CTX *context, const char *certificates)
{
    g_autoptr(BIO) text = certificates ? BIO_new_mem_buf(certificates, -1) : NULL;
    while (text && !BIO_eof(text)) {
        char no_password[] = "";
        g_autoptr(X509) certificate = PEM_read_bio_X509(text, NULL, NULL, no_password);
        if (certificate)
            X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    }
}

static SSL *client_new(const EgressSettings *settings)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (client_context && g_strcmp0(client_certificates, settings->ca_certificates) == 0)
        return SSL_new(client_context);

    SSL_CTX_free(client_context);
    client_context = context_new(TLS_client_method());
    if (!client_context)
        return NULL;
    g_free(client_certificates);
    client_certificates = g_strdup(settings->ca_certificates);
    trust_system(client_context);
    trust_also(client_context, client_certificates);
    SSL_CTX_set_verify(client_context, SSL_VERIFY_PEER, NULL);
    return SSL_new(client_context);
}

static bool expect_name(SSL *tls, const char *name)
{
    uint32_t address;
    if (egress_address_parse(name, &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), name);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, name) && SSL_set_tlsext_host_name(tls, name);
}

Refusal tls_connect(Stream *stream, const EgressSettings *settings, const char *name)
{
    SSL *tls = client_new(settings);
    if (!tls || !expect_name(tls, name) ||
        SSL_set_alpn_protos(tls, only_http_1_1, sizeof only_http_1_1 - 1) != 0) {
        SSL_free(tls);
        return REFUSAL_UNREACHABLE;
    }
    SSL_set_connect_state(tls);
    stream_set_deadline(stream, deadline_in(TLS_HANDSHAKE_MS));
    bool connected = stream_start_tls(stream, tls);
    stream_set_deadline(stream, DEADLINE_NEVER);
    if (SSL_get_verify_result(tls) != X509_V_OK)
        return REFUSAL_UNTRUSTED;
    return connected ? REFUSAL_NONE : REFUSAL_UNREACHABLE;
}

static int choose_protocol(SSL *tls, const uint8_t **ret, uint8_t *ret_size, const uint8_t *offered,
                           unsigned size, void *context)
{
    Reader list = reader_of(offered, size), protocol;
    while (reader_prefixed(&list, 1, &protocol)) {
        if (reader_equals(protocol, "http/1.1")) {
            *ret = protocol.at;
            *ret_size = (uint8_t)protocol.left;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_NOACK;
}

static SSL *server_new(const EgressSettings *settings)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!authority)
        authority = authority_load(settings->authority_certificate, settings->authority_key, NULL);
    if (!server_context && (server_context = context_new(TLS_server_method())))
        SSL_CTX_set_alpn_select_cb(server_context, choose_protocol, NULL);
    return authority && server_context ? SSL_new(server_context) : NULL;
}

bool tls_accept(Stream *stream, const EgressSettings *settings, const char *name)
{
    SSL *tls = server_new(settings);
    g_autoptr(X509) certificate = tls ? authority_issue(authority, name) : NULL;
    if (!certificate || !SSL_use_certificate(tls, certificate) ||
        !SSL_use_PrivateKey(tls, authority_server_key(authority))) {
        SSL_free(tls);
        return false;
    }
    SSL_set_accept_state(tls);
    return stream_start_tls(stream, tls);
}
