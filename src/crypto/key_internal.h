/* key_internal.h - what key.c shares with key_file.c and key_card.c. */
#pragma once

#include <openssl/evp.h>

#include "crypto/key.h"

/* Takes over `pair`, even on failure. Refuses a type that we do not support. */
Key *key_adopt(EVP_PKEY *pair, GError **error);
EVP_PKEY *key_pair(const Key *key);

/* A private half that is kept elsewhere. */
typedef struct {
    /* `input` is the digest for ECDSA, and else the message. Writes exactly `size` bytes: for
     * ECDSA, r and then s. */
    bool (*sign)(void *context, bool is_ecdsa, Reader input, uint8_t *ret, size_t size,
                 GError **error);
    GDestroyNotify free;
    void *context;
} KeySigner;

void key_set_signer(Key *key, KeySigner signer);
