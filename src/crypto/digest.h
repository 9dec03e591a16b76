/* digest.h - SHA-256, from OpenSSL. */
#pragma once

#include "base/error.h"

#define DIGEST_SIZE 32
#define DIGEST_HEX_LENGTH 64

typedef struct Digest Digest;

/* Aborts if OpenSSL offers no SHA-256: nothing could be trusted without it. */
Digest *digest_new(void);
void digest_free(Digest *digest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)

void digest_add(Digest *digest, const void *bytes, size_t size);
/* Both leave the digest ready for a new input. */
void digest_finish(Digest *digest, uint8_t ret[static DIGEST_SIZE]);
char *digest_finish_hex(Digest *digest);

char *digest_hex_of(const void *bytes, size_t size);
/* Of the whole file, leaving its offset alone. NULL, with errno, if it cannot be read. */
char *digest_hex_of_file(int fd);
bool digest_is_hex(const char *text);
