/* authority.h - the CA that only one lineage of sandboxes trusts, and the certificates it signs. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)

typedef struct Authority Authority;

/* A new CA, in PEM. The caller frees both. */
MUST_USE bool authority_mint(char **ret_certificate, char **ret_key, GError **error);

Authority *authority_load(const char *certificate, const char *key, GError **error);
void authority_free(Authority *authority);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Authority, authority_free)

/* For a normalised name, or an IPv4 address as text. NULL on failure. Any thread may call it. */
X509 *authority_issue(const Authority *authority, const char *name);
/* The key of every certificate that it issues. Borrowed. */
EVP_PKEY *authority_server_key(const Authority *authority);
