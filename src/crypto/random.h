/* random.h - unpredictable bytes, from OpenSSL. Aborts if it has none. */
#pragma once

#include <stddef.h>

void random_fill(void *bytes, size_t size);
/* `size` random bytes in hex. Free with g_free(). */
char *random_hex(size_t size);
