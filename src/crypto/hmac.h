/* hmac.h - HMAC-SHA256 over a list of fields, from OpenSSL. */
#pragma once

#include "crypto/digest.h"

/* For one thread at a time. */
typedef struct Hmac Hmac;

/* Copies the key. Aborts if OpenSSL offers no HMAC-SHA256. */
Hmac *hmac_new(const uint8_t *key, size_t size);
void hmac_free(Hmac *hmac);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hmac, hmac_free)

/* Adds the field's length, as four big-endian bytes, and then the field. */
void hmac_add_field(Hmac *hmac, Reader field);
void hmac_add_text(Hmac *hmac, const char *text);
/* Leaves it ready for a new list. */
void hmac_finish_hex(Hmac *hmac, char ret[static DIGEST_HEX_LENGTH + 1]);
