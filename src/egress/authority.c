#include "egress/authority.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "crypto/random.h"
#include "egress/address.h"

#define AUTHORITY_DAYS 3650
#define SERVER_DAYS 30
#define BACKDATED_DAYS 1

struct Authority {
    X509 *certificate;
    EVP_PKEY *key, *server_key;
};

typedef struct {
    int id;
    const char *value;
} Extension;

static X509 *begin_certificate(const char *common_name, EVP_PKEY *key, int days)
{
    uint64_t serial;
    random_fill(&serial, sizeof serial);
    g_autoptr(X509) certificate = X509_new();
    if (!certificate || !X509_set_version(certificate, X509_VERSION_3) ||
        !ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) ||
        !X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) ||
        !X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) ||
        !X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                    (const unsigned char *)common_name, -1, -1, 0) ||
        !X509_set_pubkey(certificate, key))
        return NULL;
    return g_steal_pointer(&certificate);
}

static bool sign(X509 *certificate, const Extension *extensions, X509 *issuer, EVP_PKEY *key)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    if (!X509_set_issuer_name(certificate, X509_get_subject_name(issuer)))
        return false;
    for (; extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);
        bool added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    return X509_sign(certificate, key, EVP_sha256()) > 0;
}

static char *drain(BIO *memory)
{
    char *bytes = NULL;
    long size = BIO_get_mem_data(memory, &bytes);
    return g_strndup(bytes, (size_t)size);
}

bool authority_mint(char **ret_certificate, char **ret_key, GError **error)
{
    /* Strict verifiers insist on each of these (RFC 5280 4.2.1). */
    static const Extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { 0 },
    };
    /* An image may still hold an earlier CA, and verifiers look issuers up by name. */
    g_autofree char *unique = random_hex(8);
    g_autofree char *name = g_strconcat("kosa8 sandbox CA ", unique, NULL);

    g_autoptr(Authority) made = g_new0(Authority, 1);
    g_autoptr(BIO) certificate_text = BIO_new(BIO_s_mem());
    g_autoptr(BIO) key_text = BIO_new(BIO_s_mem());
    made->key = EVP_EC_gen("P-256");
    made->certificate = made->key ? begin_certificate(name, made->key, AUTHORITY_DAYS) : NULL;
    if (!made->certificate || !certificate_text || !key_text ||
        !sign(made->certificate, extensions, made->certificate, made->key) ||
        !PEM_write_bio_X509(certificate_text, made->certificate) ||
        !PEM_write_bio_PrivateKey(key_text, made->key, NULL, NULL, 0, NULL, NULL))
        return fail(error, "crypto.failed",
                    "OpenSSL cannot make a P-256 certificate\nCheck its configuration.");
    *ret_certificate = drain(certificate_text);
    *ret_key = drain(key_text);
    return true;
}

Authority *authority_load(const char *certificate, const char *key, GError **error)
{
    g_autoptr(Authority) authority = g_new0(Authority, 1);
    g_autoptr(BIO) certificate_text = certificate ? BIO_new_mem_buf(certificate, -1) : NULL;
    g_autoptr(BIO) key_text = key ? BIO_new_mem_buf(key, -1) : NULL;
    if (certificate_text && key_text) {
        char no_password[] = "";
        authority->certificate = PEM_read_bio_X509(certificate_text, NULL, NULL, no_password);
        authority->key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, no_password);
        authority->server_key = EVP_EC_gen("P-256");
    }
    if (!authority->certificate || !authority->key || !authority->server_key)
        return fail_null(error, "network.damaged", "the sandbox's CA cannot be read");
    return g_steal_pointer(&authority);
}

void authority_free(Authority *authority)
{
    if (!authority)
        return;
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    EVP_PKEY_free(authority->server_key);
    g_free(authority);
}

X509 *authority_issue(const Authority *authority, const char *name)
{
    uint32_t address;
    g_autofree char *alternative =
        g_strconcat(egress_address_parse(name, &address) ? "IP:" : "DNS:", name, NULL);
    const Extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { NID_subject_alt_name, alternative },
        { 0 },
    };
    g_autoptr(X509) certificate =
        begin_certificate("kosa8 broker", authority->server_key, SERVER_DAYS);
    if (!certificate || !sign(certificate, extensions, authority->certificate, authority->key))
        return NULL;
    return g_steal_pointer(&certificate);
}

EVP_PKEY *authority_server_key(const Authority *authority)
{
    return authority->server_key;
}
