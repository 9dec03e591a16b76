#include "base/secret.h"

#include <errno.h>
#include <sys/mman.h>

/* Each secret has its own mapping, since locks and advice apply to whole pages. */
struct Secret {
    gatomicrefcount references;
    size_t size;
    char bytes[];
};

static size_t mapping_size(size_t size)
{
    return sizeof(Secret) + size + 1;
}

Secret *secret_new(size_t size, GError **error)
{
    size_t length = mapping_size(size);
    Secret *secret = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret == MAP_FAILED)
        return fail_errno_null(error, "cannot allocate memory for a secret");
    if (madvise(secret, length, MADV_DONTDUMP) != 0 ||
        madvise(secret, length, MADV_WIPEONFORK) != 0 || mlock(secret, length) != 0) {
        int cause = errno;
        munmap(secret, length);
        return fail_null(error, "secret.unlockable",
                         "cannot lock memory for a secret: %s\n"
                         "Raise 'ulimit -l', then run 'kosa8 daemon stop' and try again.",
                         g_strerror(cause));
    }
    g_atomic_ref_count_init(&secret->references);
    secret->size = size;
    return secret;
}

Secret *secret_from(const void *bytes, size_t size, GError **error)
{
    Secret *secret = secret_new(size, error);
    if (secret && size)
        memcpy(secret->bytes, bytes, size);
    return secret;
}

Secret *secret_ref(Secret *secret)
{
    g_atomic_ref_count_inc(&secret->references);
    return secret;
}

void secret_unref(Secret *secret)
{
    if (!secret || !g_atomic_ref_count_dec(&secret->references))
        return;
    size_t length = mapping_size(secret->size);
    explicit_bzero(secret, length);
    munmap(secret, length);
}

char *secret_bytes(Secret *secret)
{
    return secret->bytes;
}

size_t secret_size(const Secret *secret)
{
    return secret->size;
}

bool secret_check_value(const char *name, Reader value, GError **error)
{
    if (value.left == 0)
        return fail(error, "secret.invalid", "%s is empty\nSet it to the secret's value.", name);
    if (value.left > SECRET_MAX_SIZE)
        return fail(error, "secret.too_large",
                    "%s is longer than %d bytes\nCheck that it holds the secret alone.", name,
                    SECRET_MAX_SIZE);
    for (uint8_t byte; reader_u8(&value, &byte);)
        if (byte < ' ' || byte == 0x7f)
            return fail(error, "secret.invalid",
                        "%s holds a line break or another control character\n"
                        "Set it to the secret alone, on one line.",
                        name);
    return true;
}

Reader secret_strip_layout(Secret *secret, size_t size)
{
    Reader rest = reader_of(secret->bytes, MIN(size, secret->size));
    while (reader_literal(&rest, "\xef\xbb\xbf") || reader_literal(&rest, "\xff\xfe") ||
           reader_literal(&rest, "\xfe\xff"))
        continue;
    size_t kept = 0;
    /* Zeros are the other half of UTF-16. */
    for (uint8_t byte; reader_u8(&rest, &byte);)
        if (byte && !g_ascii_isspace(byte))
            secret->bytes[kept++] = g_ascii_tolower((char)byte);
    return reader_of(secret->bytes, kept);
}
