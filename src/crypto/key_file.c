/* key_file.c - keys to and from PEM. Private bytes pass only through memory that is wiped. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "crypto/failure.h"
#include "crypto/key_internal.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_SIG, X509_SIG_free)

/* OpenSSL's own default, 2048, is far too quick to guess against. */
#define PBKDF2_ITERATIONS 600000
#define PBKDF2_SALT_SIZE 16

typedef struct {
    char bytes[KEY_MAX_FILE_SIZE + 1];
    size_t size;
} PemText;

typedef struct {
    const char *path;
    KeyPassphrase *ask;
    bool asked;
    GError *error;
    char passphrase[PEM_BUFSIZE];
} Unlocking;

static void pem_text_wipe(PemText *text)
{
    OPENSSL_cleanse(text, sizeof *text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PemText, pem_text_wipe)

static void unlocking_wipe(Unlocking *unlocking)
{
    g_clear_error(&unlocking->error);
    OPENSSL_cleanse(unlocking->passphrase, sizeof unlocking->passphrase);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Unlocking, unlocking_wipe)

/* OpenSSL copes with CRLF and a BOM, but not with CR alone. */
static void replace_lone_returns(PemText *text)
{
    for (size_t i = 0; i < text->size; i++)
        if (text->bytes[i] == '\r' && text->bytes[i + 1] != '\n')
            text->bytes[i] = '\n';
}

/* To its end and not by its size, so that a key can come through a pipe. */
static bool read_pem(const char *path, PemText *text, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && errno == ENOENT)
        return fail(error, "key.not_found",
                    "there is no key at %s\nCheck the path, or make one with: kosa8 key new FILE",
                    path);
    if (fd < 0)
        return fail_errno(error, "opening %s", path);
    while (text->size <= KEY_MAX_FILE_SIZE) {
        ssize_t size = fd_read_some(fd, text->bytes + text->size, sizeof text->bytes - text->size,
                                    DEADLINE_NEVER);
        if (size < 0)
            return fail_errno(error, "reading %s", path);
        if (size == 0) {
            replace_lone_returns(text);
            return true;
        }
        text->size += (size_t)size;
    }
    return fail(error, "key.too_large", "%s is over %d bytes, so it is not a key\nCheck the path.",
                path, KEY_MAX_FILE_SIZE);
}

/* OpenSSL may call this more than once for one key. The person is asked once. */
static int supply_passphrase(char *ret, int capacity, int writing, void *data)
{
    Unlocking *unlocking = data;
    if (!unlocking->asked && !unlocking->ask)
        fail(&unlocking->error, "passphrase.required",
             "%s is protected by a passphrase\nThis key must be one without.", unlocking->path);
    else if (!unlocking->asked)
        unlocking->ask(unlocking->path, unlocking->passphrase, sizeof unlocking->passphrase,
                       &unlocking->error);
    unlocking->asked = true;

    size_t size = strlen(unlocking->passphrase);
    if (unlocking->error || size > (size_t)capacity)
        return -1;
    memcpy(ret, unlocking->passphrase, size);
    return (int)size;
}

static int refuse_passphrase(char *ret, int capacity, int writing, void *data)
{
    return -1;
}

Key *key_load_private(const char *path, KeyPassphrase *ask, GError **error)
{
    g_auto(PemText) text = { 0 };
    g_auto(Unlocking) unlocking = { .path = path, .ask = ask };
    if (!read_pem(path, &text, error))
        return NULL;
    g_autoptr(BIO) input = BIO_new_mem_buf(text.bytes, (int)text.size);
    EVP_PKEY *pair = PEM_read_bio_PrivateKey(input, NULL, supply_passphrase, &unlocking);
    ERR_clear_error();

    if (pair)
        return key_adopt(pair, error);
    if (unlocking.error)
        g_propagate_error(error, g_steal_pointer(&unlocking.error));
    else if (unlocking.asked)
        fail(error, "passphrase.denied", "the passphrase does not open %s\nTry again.", path);
    else
        fail(error, "key.damaged",
             "%s holds no private key in PEM form\n"
             "Name the file that begins with BEGIN PRIVATE KEY, not its .pub.",
             path);
    return NULL;
}

static Key *parse_public(const char *what, const char *pem, size_t size, GError **error)
{
    /* Only this label is decoded: OpenSSL would otherwise accept a private key here too. */
    g_autoptr(BIO) input = BIO_new_mem_buf(pem, (int)MIN(size, KEY_MAX_FILE_SIZE));
    uint8_t *der = NULL;
    long der_size = 0;
    EVP_PKEY *pair = NULL;
    if (PEM_bytes_read_bio(&der, &der_size, NULL, PEM_STRING_PUBLIC, input, refuse_passphrase,
                           NULL)) {
        const uint8_t *at = der;
        pair = d2i_PUBKEY(NULL, &at, der_size);
        OPENSSL_free(der);
    }
    ERR_clear_error();
    if (!pair)
        return fail_null(error, "key.damaged",
                         "%s holds no public key in PEM form\n"
                         "Use the .pub file, which begins with BEGIN PUBLIC KEY.",
                         what);
    return key_adopt(pair, error);
}

Key *key_parse_public(const char *pem, GError **error)
{
    return parse_public("the text", pem, strlen(pem), error);
}

Key *key_load_public(const char *path, GError **error)
{
    g_auto(PemText) text = { 0 };
    return read_pem(path, &text, error) ? parse_public(path, text.bytes, text.size, error) : NULL;
}

static Reader contents_of(BIO *memory)
{
    char *bytes = NULL;
    long size = BIO_get_mem_data(memory, &bytes);
    return reader_of(bytes, (size_t)size);
}

char *key_public_pem(const Key *key)
{
    g_autoptr(BIO) output = BIO_new(BIO_s_mem());
    if (!output || !PEM_write_bio_PUBKEY(output, key_pair(key)))
        g_error("OpenSSL cannot encode a key that it encoded before");
    Reader pem = contents_of(output);
    return g_strndup((const char *)pem.at, pem.left);
}

static bool encode_private(const Key *key, const char *passphrase, BIO *output)
{
    g_autoptr(PKCS8_PRIV_KEY_INFO) plain = EVP_PKEY2PKCS8(key_pair(key));
    if (!plain)
        return false;
    if (!passphrase)
        return PEM_write_bio_PKCS8_PRIV_KEY_INFO(output, plain);
    g_autoptr(X509_SIG) encrypted =
        PKCS8_encrypt(-1, EVP_aes_256_cbc(), passphrase, (int)strlen(passphrase), NULL,
                      PBKDF2_SALT_SIZE, PBKDF2_ITERATIONS, plain);
    return encrypted && PEM_write_bio_PKCS8(output, encrypted);
}

static bool fail_exists(const char *path, GError **error)
{
    return fail(error, "key.exists",
                "%s already exists\nChoose another name: a key is never overwritten.", path);
}

static int publish(const char *temporary, const char *path)
{
    if (renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? link(temporary, path) : -1; /* NFS has only the second. */
}

/* The file appears whole or not at all. */
static bool write_new(const char *path, Reader contents, int mode, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = g_build_filename(folder, ".key-XXXXXX", NULL);
    auto_fd fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno(error, "creating %s", path);

    bool written = fd_write_all(fd, contents.at, contents.left, DEADLINE_NEVER) && fsync(fd) == 0 &&
                   publish(temporary, path) == 0;
    if (!written && errno == EEXIST)
        fail_exists(path, error);
    else if (!written)
        fail_errno(error, "writing %s", path);
    unlink(temporary);
    return written && folder_sync(folder, error);
}

bool key_save(const Key *key, const char *path, const char *passphrase, GError **error)
{
    g_autofree char *public_path = g_strconcat(path, ".pub", NULL);
    g_autofree char *public_pem = key_public_pem(key);
    g_autoptr(BIO) private_pem = BIO_new(BIO_s_secmem());
    if (!private_pem || !encode_private(key, passphrase, private_pem))
        return crypto_fail(error, "encoding the key");
    if (!write_new(path, contents_of(private_pem), 0600, error))
        return false;
    if (write_new(public_path, reader_of(public_pem, strlen(public_pem)), 0644, error))
        return true;
    unlink(path);
    return false;
}

static Key *create(const char *path, GError **error)
{
    g_autoptr(Key) key = key_generate(KEY_P256, error);
    return key && key_save(key, path, NULL, error) ? g_steal_pointer(&key) : NULL;
}

Key *key_load_or_create(const char *path, GError **error)
{
    static GMutex mutex;
    LOCK_SCOPE(&mutex);
    g_autofree char *public_path = g_strconcat(path, ".pub", NULL);
    struct stat status;
    if (lstat(path, &status) == 0 || errno != ENOENT)
        return key_load_private(path, NULL, error);
    /* A new key in its place would quietly orphan all that the old one signed. */
    if (lstat(public_path, &status) == 0)
        return fail_null(error, "key.not_found",
                         "the key %s is missing, though its public half is there\n"
                         "Restore it from a backup, or move %s away to have a new key made.",
                         path, public_path);
    return create(path, error);
}
