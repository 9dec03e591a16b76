#include "crypto/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/text.h"

#define READ_SIZE ((size_t)256 << 10)

static EVP_MD_CTX *context_of(Digest *digest)
{
    return (EVP_MD_CTX *)digest;
}

static void require(bool worked)
{
    if (!worked)
        g_error("OpenSSL cannot compute SHA-256");
}

Digest *digest_new(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    require(context && EVP_DigestInit_ex2(context, EVP_sha256(), NULL));
    return (Digest *)context;
}

void digest_free(Digest *digest)
{
    EVP_MD_CTX_free(context_of(digest));
}

void digest_add(Digest *digest, const void *bytes, size_t size)
{
    require(EVP_DigestUpdate(context_of(digest), bytes, size));
}

void digest_finish(Digest *digest, uint8_t ret[static DIGEST_SIZE])
{
    require(EVP_DigestFinal_ex(context_of(digest), ret, NULL) &&
            EVP_DigestInit_ex2(context_of(digest), NULL, NULL));
}

char *digest_finish_hex(Digest *digest)
{
    uint8_t bytes[DIGEST_SIZE];
    digest_finish(digest, bytes);
    return text_hex(bytes, sizeof bytes);
}

char *digest_hex_of(const void *bytes, size_t size)
{
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, bytes, size);
    return digest_finish_hex(digest);
}

char *digest_hex_of_file(int fd)
{
    g_autoptr(Digest) digest = digest_new();
    g_autofree uint8_t *block = g_malloc(READ_SIZE);
    for (off_t offset = 0;;) {
        ssize_t n = TEMP_FAILURE_RETRY(pread(fd, block, READ_SIZE, offset));
        if (n <= 0)
            return n < 0 ? NULL : digest_finish_hex(digest);
        digest_add(digest, block, (size_t)n);
        offset += n;
    }
}

bool digest_is_hex(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == DIGEST_HEX_LENGTH &&
           !text[DIGEST_HEX_LENGTH];
}
