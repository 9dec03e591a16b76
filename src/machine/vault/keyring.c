#include "machine/vault/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/writer.h"
#include "crypto/hex.h"
#include "crypto/hmac.h"
#include "crypto/random.h"

#define MASTER_VARIABLE "KOSA8_MASTER_FILE"
#define MASTER_FILE_MAX 1024
#define MASTER_HEX_LENGTH ((size_t)2 * CIPHER_KEY_SIZE)
#define HEADER "KOSA8KEY\0\0\0\1"
#define HEADER_SIZE (sizeof HEADER - 1)
#define WRAPPED_SIZE (HEADER_SIZE + CIPHER_NONCE_SIZE + CIPHER_KEY_SIZE + CIPHER_TAG_SIZE)

struct Keyring {
    char *folder, *master, *master_id;
    bool makes_master;
    GMutex lock; /* so that the first uses agree on one master key */
};

Keyring *keyring_new(const char *folder, const char *default_master)
{
    const char *named = getenv(MASTER_VARIABLE);
    Keyring *keyring = g_new0(Keyring, 1);
    keyring->makes_master = !named || !*named;
    keyring->folder = g_strdup(folder);
    keyring->master = g_strdup(keyring->makes_master ? default_master : named);
    keyring->master_id = g_build_filename(folder, "master-id", NULL);
    return keyring;
}

static bool make_master(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(Secret) key = cipher_key_new(error);
    g_autoptr(Secret) text = key ? secret_new(MASTER_HEX_LENGTH + 1, error) : NULL;
    if (!text)
        return false;
    hex_encode((const uint8_t *)secret_bytes(key), CIPHER_KEY_SIZE, secret_bytes(text));
    secret_bytes(text)[MASTER_HEX_LENGTH] = '\n';
    return folder_make(folder, error) &&
           file_replace(path, secret_bytes(text), secret_size(text), error);
}

static Secret *read_master(const char *path, GError **error)
{
    g_autoptr(Secret) text = secret_new(MASTER_FILE_MAX, error);
    g_autoptr(Secret) key = text ? secret_new(CIPHER_KEY_SIZE, error) : NULL;
    if (!key)
        return NULL;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, secret_bytes(text), MASTER_FILE_MAX);
    if (size < 0)
        return fail_null(error, "encryption.required",
                         "cannot read the master key %s: %s\nPut it back, or start the daemon "
                         "with " MASTER_VARIABLE " set to its path.",
                         path, g_strerror(errno));
    if (!hex_decode(secret_strip_layout(text, (size_t)size), (uint8_t *)secret_bytes(key),
                    CIPHER_KEY_SIZE))
        return fail_null(error, "encryption.damaged",
                         "%s is not a master key\nIt must hold 64 hex digits, as from `openssl "
                         "rand -hex 32`.",
                         path);
    return g_steal_pointer(&key);
}

/* Layers under two master keys could never be used together, so the first one is remembered. */
static bool check_identity(const Keyring *keyring, Secret *master, bool is_first, GError **error)
{
    char id[DIGEST_HEX_LENGTH + 1];
    g_autoptr(Hmac) hmac = hmac_new((const uint8_t *)secret_bytes(master), CIPHER_KEY_SIZE);
    hmac_add_text(hmac, "kosa8 master key");
    hmac_finish_hex(hmac, id);
    if (is_first)
        return folder_make(keyring->folder, error) &&
               file_replace(keyring->master_id, id, DIGEST_HEX_LENGTH, error);
    g_autofree char *known = file_read(keyring->master_id, MASTER_FILE_MAX, NULL, error);
    return known && (g_str_equal(known, id) ||
                     fail(error, "encryption.denied",
                          "%s is not the master key of this state folder\nUse the right one. If "
                          "it is lost, so is all that it encrypted: remove %s to begin again.",
                          keyring->master, keyring->master_id));
}

static Secret *open_master(Keyring *keyring, GError **error)
{
    LOCK_SCOPE(&keyring->lock);
    bool is_first = access(keyring->master_id, F_OK) < 0 && errno == ENOENT;
    if (is_first && keyring->makes_master && access(keyring->master, F_OK) < 0 &&
        !make_master(keyring->master, error))
        return NULL;
    g_autoptr(Secret) master = read_master(keyring->master, error);
    return master && check_identity(keyring, master, is_first, error) ? g_steal_pointer(&master)
                                                                      : NULL;
}

bool keyring_check(Keyring *keyring, GError **error)
{
    g_autoptr(Secret) master = open_master(keyring, error);
    return master != NULL;
}

bool keyring_put(Keyring *keyring, const char *digest, Secret *key, GError **error)
{
    g_autoptr(Secret) master = open_master(keyring, error);
    if (!master)
        return false;
    CipherInput input = { master, .context = reader_of(digest, strlen(digest)) };
    random_fill(input.nonce, sizeof input.nonce);
    uint8_t wrapped[WRAPPED_SIZE];
    Writer start = writer_into(wrapped, sizeof wrapped);
    writer_bytes(&start, HEADER, HEADER_SIZE);
    writer_bytes(&start, input.nonce, sizeof input.nonce);
    g_autofree char *path = g_build_filename(keyring->folder, digest, NULL);
    return cipher_encrypt(&input, reader_of(secret_bytes(key), CIPHER_KEY_SIZE),
                          wrapped + start.size, error) &&
           file_replace(path, wrapped, sizeof wrapped, error);
}

Secret *keyring_get(Keyring *keyring, const char *digest, GError **error)
{
    g_autoptr(Secret) master = open_master(keyring, error);
    g_autoptr(Secret) key = master ? secret_new(CIPHER_KEY_SIZE, error) : NULL;
    if (!key)
        return NULL;
    g_autofree char *path = g_build_filename(keyring->folder, digest, NULL);
    size_t size = 0;
    g_autofree char *file = file_read(path, WRAPPED_SIZE, &size, NULL);
    CipherInput input = { master, .context = reader_of(digest, strlen(digest)) };
    Reader wrapped = reader_of(file, size);
    if (size != WRAPPED_SIZE || memcmp(file, HEADER, HEADER_SIZE) != 0 ||
        !reader_skip(&wrapped, HEADER_SIZE) ||
        !reader_copy(&wrapped, input.nonce, sizeof input.nonce) ||
        !cipher_decrypt(&input, wrapped, (uint8_t *)secret_bytes(key)))
        return fail_null(error, "snapshot.damaged",
                         "the key %s is missing or damaged\nUse another checkpoint or snapshot.",
                         path);
    return g_steal_pointer(&key);
}
