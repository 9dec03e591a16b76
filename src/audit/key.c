#include "audit/key.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "crypto/hex.h"
#include "crypto/random.h"

#define SECRET_SIZE 32
#define FILE_FORMAT "{\"v\":1,\"log\":\"%s\",\"key\":\"%s\",\"secret\":\"%s\"}\n"

/* Every form that the secret takes on the stack, to be wiped as one. */
typedef struct {
    uint8_t bytes[SECRET_SIZE];
    char hex[2 * SECRET_SIZE + 1];
    char file[256];
} Material;

static void material_wipe(Material *material)
{
    OPENSSL_cleanse(material, sizeof *material);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Material, material_wipe)

/* The ID depends on the rest of the file, so a damaged key is not mistaken for a damaged log. */
static void install_secret(AuditKey *key, const Material *material)
{
    char mac[DIGEST_HEX_LENGTH + 1];
    key->hmac = hmac_new(material->bytes, SECRET_SIZE);
    hmac_add_text(key->hmac, "kosa8 audit key");
    hmac_add_text(key->hmac, key->log_id);
    hmac_finish_hex(key->hmac, mac);
    g_strlcpy(key->id, mac, sizeof key->id);
}

AuditKey *audit_key_create(int fd, GError **error)
{
    g_autoptr(AuditKey) key = g_new0(AuditKey, 1);
    g_auto(Material) material = { 0 };
    g_autofree char *log_id = random_hex(AUDIT_LOG_ID_LENGTH / 2);
    g_strlcpy(key->log_id, log_id, sizeof key->log_id);
    random_fill(material.bytes, SECRET_SIZE);
    install_secret(key, &material);

    hex_encode(material.bytes, SECRET_SIZE, material.hex);
    int size = snprintf(material.file, sizeof material.file, FILE_FORMAT, key->log_id, key->id,
                        material.hex);
    if (!fd_write_all(fd, material.file, (size_t)size, DEADLINE_NEVER) || fsync(fd) != 0)
        return fail_errno_null(error, "writing the audit key");
    return g_steal_pointer(&key);
}

static bool parse(Reader file, AuditKey *key, Material *material)
{
    Reader log_id, id, secret;
    if (!reader_literal(&file, "{\"v\":1,\"log\":\"") ||
        !reader_take(&file, AUDIT_LOG_ID_LENGTH, &log_id) ||
        !reader_literal(&file, "\",\"key\":\"") || !reader_take(&file, AUDIT_KEY_ID_LENGTH, &id) ||
        !reader_literal(&file, "\",\"secret\":\"") || !reader_until(&file, '"', &secret) ||
        !reader_equals(file, "}\n") || !reader_to_string(log_id, key->log_id, sizeof key->log_id) ||
        !hex_decode(secret, material->bytes, SECRET_SIZE))
        return false;
    install_secret(key, material);
    return reader_equals(id, key->id);
}

AuditKey *audit_key_read(int fd, GError **error)
{
    g_autoptr(AuditKey) key = g_new0(AuditKey, 1);
    g_auto(Material) material = { 0 };
    ssize_t size = pread(fd, material.file, sizeof material.file, 0);
    if (size < 0)
        return fail_errno_null(error, "reading the audit key");
    if (!parse(reader_of(material.file, (size_t)size), key, &material))
        return fail_null(error, "audit.damaged",
                         "the key " AUDIT_KEY_FILE " was changed, or is from a later kosa8");
    return g_steal_pointer(&key);
}

void audit_key_mac(AuditKey *key, const char *label, const char *const *values,
                   char ret[static DIGEST_HEX_LENGTH + 1])
{
    const char *opening[] = { label, "1", key->log_id, key->id };
    for (size_t i = 0; i < G_N_ELEMENTS(opening); i++)
        hmac_add_text(key->hmac, opening[i]);
    for (; *values; values++)
        hmac_add_text(key->hmac, *values);
    hmac_finish_hex(key->hmac, ret);
}

void audit_key_free(AuditKey *key)
{
    if (!key)
        return;
    hmac_free(key->hmac);
    g_free(key);
}
