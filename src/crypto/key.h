/* key.h - signing keys, kept as PEM: PKCS #8 if private, SubjectPublicKeyInfo if public. */
#pragma once

#include "base/error.h"

#define KEY_MAX_FILE_SIZE 16384
#define KEY_MAX_SIGNATURE_SIZE 96

typedef enum {
    KEY_ED25519,
    KEY_P256,
    KEY_P384,
} KeyType;

/* A public key, with or without its private half. Threads may share one. */
typedef struct Key Key;

/* Writes a C string into `ret`, which is wiped after use. Called only if the key needs one. */
typedef bool KeyPassphrase(const char *path, char *ret, size_t capacity, GError **error);

Key *key_generate(KeyType type, GError **error);
/* With no `ask`, an encrypted key fails with "passphrase.required". */
Key *key_load_private(const char *path, KeyPassphrase *ask, GError **error);
Key *key_load_public(const char *path, GError **error);
Key *key_parse_public(const char *pem, GError **error);
/* The host's own key: made as P-256, which every FIPS module has, if `path` does not exist. */
Key *key_load_or_create(const char *path, GError **error);
void key_free(Key *key);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Key, key_free)

/* Writes `path` (0600) and `path`.pub durably, and replaces neither. `passphrase` may be NULL. */
MUST_USE bool key_save(const Key *key, const char *path, const char *passphrase, GError **error);

/* "ed25519", "p256" or "p384". */
MUST_USE bool key_type_parse(const char *name, KeyType *ret, GError **error);
const char *key_type_name(const Key *key);
/* The SHA-256 of the public key in DER, as hex. */
const char *key_id(const Key *key);
/* The caller frees it. */
char *key_public_pem(const Key *key);

/* Bare signatures, for envelope.c. All else signs through envelope.h. */
const char *key_algorithm(const Key *key);
size_t key_signature_size(const Key *key);
MUST_USE bool key_sign(const Key *key, Reader message, uint8_t ret[static KEY_MAX_SIGNATURE_SIZE],
                       GError **error);
MUST_USE bool key_verify(const Key *key, Reader message, Reader signature);
