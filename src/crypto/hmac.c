#include "crypto/hmac.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "base/writer.h"
#include "crypto/hex.h"

#define LENGTH_WIDTH 4

struct Hmac {
    EVP_MAC_CTX *context;
    /* A call into OpenSSL costs more than hashing a short field, so fields gather here first. */
    Writer gathered;
    uint8_t space[2048];
};

static void require(bool succeeded)
{
    if (!succeeded)
        g_error("OpenSSL cannot compute HMAC-SHA256");
}

Hmac *hmac_new(const uint8_t *key, size_t size)
{
    Hmac *hmac = g_new0(Hmac, 1);
    hmac->gathered = writer_into(hmac->space, sizeof hmac->space);

    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    require(algorithm);
    hmac->context = EVP_MAC_CTX_new(algorithm);
    EVP_MAC_free(algorithm);

    char digest[] = "SHA256";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
        OSSL_PARAM_construct_end(),
    };
    require(hmac->context && EVP_MAC_init(hmac->context, key, size, parameters));
    return hmac;
}

void hmac_free(Hmac *hmac)
{
    if (!hmac)
        return;
    EVP_MAC_CTX_free(hmac->context);
    g_free(hmac);
}

static void flush(Hmac *hmac)
{
    require(EVP_MAC_update(hmac->context, hmac->space, hmac->gathered.size));
    hmac->gathered.size = 0;
}

void hmac_add_field(Hmac *hmac, Reader field)
{
    Writer *gathered = &hmac->gathered;
    if (LENGTH_WIDTH + field.left <= gathered->capacity - gathered->size) {
        writer_prefixed(gathered, LENGTH_WIDTH, field.at, field.left);
        return;
    }
    flush(hmac);
    writer_number(gathered, LENGTH_WIDTH, field.left);
    require(!gathered->overflowed);
    flush(hmac);
    require(EVP_MAC_update(hmac->context, field.at, field.left));
}

void hmac_add_text(Hmac *hmac, const char *text)
{
    hmac_add_field(hmac, reader_of(text, strlen(text)));
}

void hmac_finish_hex(Hmac *hmac, char ret[static DIGEST_HEX_LENGTH + 1])
{
    uint8_t mac[DIGEST_SIZE];
    size_t size = 0;
    flush(hmac);
    require(EVP_MAC_final(hmac->context, mac, &size, sizeof mac));
    require(EVP_MAC_init(hmac->context, NULL, 0, NULL));
    hex_encode(mac, sizeof mac, ret);
}
