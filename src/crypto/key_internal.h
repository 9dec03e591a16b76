/* key_internal.h - what key.c shares with key_file.c. */
#pragma once

#include <openssl/evp.h>

#include "crypto/key.h"

/* Takes over `pair`, even on failure. Refuses a type that we do not support. */
Key *key_adopt(EVP_PKEY *pair, GError **error);
EVP_PKEY *key_pair(const Key *key);
