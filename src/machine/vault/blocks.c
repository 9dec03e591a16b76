#include "machine/vault/blocks.h"

#include <sys/stat.h>

#include "base/fd.h"
#include "base/writer.h"

#define HEADER "KOSA8ENC\0\0\0\1"
#define HEADER_SIZE (sizeof HEADER - 1)

static CipherInput input_for(Secret *key, uint64_t number, bool last)
{
    CipherInput input = { key, .context = reader_of(HEADER, HEADER_SIZE) };
    Writer nonce = writer_into(input.nonce, sizeof input.nonce);
    writer_number(&nonce, 8, number);
    writer_number(&nonce, 4, last);
    return input;
}

bool blocks_encrypt(Secret *key, uint64_t number, uint8_t block[static VAULT_STORED_BLOCK_SIZE],
                    size_t size, GError **error)
{
    CipherInput input = input_for(key, number, size < VAULT_BLOCK_SIZE);
    return cipher_encrypt(&input, reader_of(block, size), block, error);
}

bool blocks_decrypt(Secret *key, uint64_t number, uint8_t *block, size_t size)
{
    CipherInput input = input_for(key, number, size < VAULT_STORED_BLOCK_SIZE);
    return cipher_decrypt(&input, reader_of(block, size), block);
}

bool blocks_append(int fd, Secret *key, uint64_t number,
                   uint8_t block[static VAULT_BLOCK_SIZE + CIPHER_TAG_SIZE], size_t size,
                   GError **error)
{
    if (!blocks_encrypt(key, number, block, size, error))
        return false;
    return ((number > 0 || fd_write_all(fd, HEADER, HEADER_SIZE, DEADLINE_NEVER)) &&
            fd_write_all(fd, block, size + CIPHER_TAG_SIZE, DEADLINE_NEVER)) ||
           fail_errno(error, "cannot write an encrypted layer");
}

static bool fail_changed(const char *path, GError **error)
{
    return fail(error, "snapshot.damaged",
                "%s was changed since it was encrypted\nUse another checkpoint or snapshot.", path);
}

bool blocks_read(int fd, const char *path, Secret *key, BlockSink *sink, void *context,
                 GError **error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read %s", path);
    g_autofree uint8_t *block = g_malloc(VAULT_STORED_BLOCK_SIZE);
    if (!fd_read_all(fd, block, HEADER_SIZE, DEADLINE_NEVER) ||
        memcmp(block, HEADER, HEADER_SIZE) != 0)
        return fail_changed(path, error);

    uint64_t left = (uint64_t)status.st_size - HEADER_SIZE;
    for (uint64_t number = 0;; number++) {
        size_t size = MIN(left, VAULT_STORED_BLOCK_SIZE);
        bool last = size < VAULT_STORED_BLOCK_SIZE;
        if (!fd_read_all(fd, block, size, DEADLINE_NEVER))
            return fail_errno(error, "cannot read %s", path);
        if (!blocks_decrypt(key, number, block, size))
            return fail_changed(path, error);
        if (sink && !sink(context, block, size - CIPHER_TAG_SIZE, error))
            return false;
        if (last)
            return true;
        left -= size;
    }
}

uint64_t blocks_content_size(uint64_t file_size)
{
    uint64_t stored = file_size - MIN(file_size, HEADER_SIZE);
    return stored - MIN(stored, (stored / VAULT_STORED_BLOCK_SIZE + 1) * CIPHER_TAG_SIZE);
}
