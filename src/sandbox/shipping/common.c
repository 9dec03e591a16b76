#include "sandbox/shipping/common.h"

#include "base/offline.h"
#include "crypto/hex.h"
#include "crypto/hmac.h"
#include "image/artifact.h"
#include "sandbox/images/keep.h"

Reference *shipment_reference(Engine *engine, const Shipment *shipment, GError **error)
{
    static const Field fields[] = { { "image", FIELD_STRING, true },
                                    { "progress", FIELD_BOOLEAN },
                                    { 0 } };
    /* The helper would refuse too, but only once the whole snapshot had been encrypted. */
    return offline_check("reach a registry", error)
               ? image_read_reference(engine, shipment->args, fields, error)
               : NULL;
}

static bool decode(const char *hex, Secret *key)
{
    return hex &&
           hex_decode(reader_of(hex, strlen(hex)), (uint8_t *)secret_bytes(key), CIPHER_KEY_SIZE);
}

Secret *shipment_key(const Shipment *shipment, GError **error)
{
    g_autoptr(Secret) key = secret_new(CIPHER_KEY_SIZE, error);
    if (key && !decode(shipment->key, key))
        return fail_null(error, "encryption.required",
                         "a snapshot travels only under a key\nSend 64 hex digits, in lower case, "
                         "in the header Kosa8-Snapshot-Key.");
    return g_steal_pointer(&key);
}

static void derive(Hmac *hmac, const char *label, const char *salt,
                   char ret[static DIGEST_HEX_LENGTH + 1])
{
    hmac_add_text(hmac, label);
    hmac_add_text(hmac, G_STRINGIFY(ARTIFACT_VERSION));
    hmac_add_text(hmac, salt);
    hmac_finish_hex(hmac, ret);
}

Secret *shipment_derive(Secret *key, const char *salt, char ret_check[static DIGEST_HEX_LENGTH + 1],
                        GError **error)
{
    g_autoptr(Secret) hex = secret_new(DIGEST_HEX_LENGTH + 1, error);
    g_autoptr(Secret) derived = hex ? secret_new(CIPHER_KEY_SIZE, error) : NULL;
    if (!derived)
        return NULL;
    g_autoptr(Hmac) hmac = hmac_new((const uint8_t *)secret_bytes(key), secret_size(key));
    derive(hmac, "kosa8 snapshot key", salt, secret_bytes(hex));
    derive(hmac, "kosa8 snapshot check", salt, ret_check);
    return decode(secret_bytes(hex), derived)
               ? g_steal_pointer(&derived)
               : fail_null(error, "internal.failed", "cannot derive a snapshot's key");
}

void shipment_reword(GError **error, const char *missing)
{
    const char *const codes[][2] = { { "image.damaged", "snapshot.damaged" },
                                     { "image.incompatible", "snapshot.incompatible" },
                                     { "image.too_large", "snapshot.too_large" },
                                     { "image.not_found", missing } };
    g_autoptr(GError) original = g_steal_pointer(error);
    const char *code = error_code(original), *fix = error_fix(original);
    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++)
        if (error_is(original, codes[i][0]))
            code = codes[i][1];
    g_autofree char *cause = error_cause(original);
    fail(error, code, "%s\n%s", cause, fix ? fix : "Try again, or tell whoever runs the registry.");
}
