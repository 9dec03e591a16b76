#include "crypto/random.h"

#include <openssl/rand.h>

#include "base/text.h"

void random_fill(void *bytes, size_t size)
{
    if (RAND_bytes_ex(NULL, bytes, size, 0) != 1)
        g_error("OpenSSL has no random bytes");
}

char *random_hex(size_t size)
{
    g_autofree uint8_t *bytes = g_malloc(size);
    random_fill(bytes, size);
    return text_hex(bytes, size);
}
