/* cipher.h - AES-256-GCM, from OpenSSL. A nonce must never be used twice with one key. */
#pragma once

#include "base/secret.h"

#define CIPHER_KEY_SIZE 32
#define CIPHER_NONCE_SIZE 12
#define CIPHER_TAG_SIZE 16

typedef struct {
    Secret *key;
    uint8_t nonce[CIPHER_NONCE_SIZE];
    Reader context; /* authenticated, and not encrypted */
} CipherInput;

Secret *cipher_key_new(GError **error);

/* Writes plain.left + CIPHER_TAG_SIZE bytes. `ret` may be where `plain` is. */
MUST_USE bool cipher_encrypt(const CipherInput *input, Reader plain, uint8_t *ret, GError **error);
/* The reverse. After false, `ret` holds nothing of use. */
MUST_USE bool cipher_decrypt(const CipherInput *input, Reader encrypted, uint8_t *ret);
