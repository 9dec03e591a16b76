/* blocks.h - the file of an encrypted layer: blocks that cannot be changed, moved or cut off.
 *
 * docs/at-rest.md has the format. Each file has a key of its own, so a block's number is its nonce.
 */
#pragma once

#include "crypto/cipher.h"

/* Every block but the last holds this much, and the last holds less. */
#define VAULT_BLOCK_SIZE ((size_t)1 << 20)
#define VAULT_STORED_BLOCK_SIZE (VAULT_BLOCK_SIZE + CIPHER_TAG_SIZE)

typedef bool BlockSink(void *context, const void *bytes, size_t size, GError **error);

/* Each works on one block where it is. `size` is what it holds beforehand. */
MUST_USE bool blocks_encrypt(Secret *key, uint64_t number,
                             uint8_t block[static VAULT_STORED_BLOCK_SIZE], size_t size,
                             GError **error);
MUST_USE bool blocks_decrypt(Secret *key, uint64_t number, uint8_t *block, size_t size);

/* Encrypts the next block where it is, and appends it to `fd`. */
MUST_USE bool blocks_append(int fd, Secret *key, uint64_t number,
                            uint8_t block[static VAULT_BLOCK_SIZE + CIPHER_TAG_SIZE], size_t size,
                            GError **error);
/* Passes on each block once it is known to be good. `sink` may be NULL. */
MUST_USE bool blocks_read(int fd, const char *path, Secret *key, BlockSink *sink, void *context,
                          GError **error);
uint64_t blocks_content_size(uint64_t file_size);
