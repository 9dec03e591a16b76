#include "crypto/cipher.h"

#include <openssl/evp.h>

#include "crypto/failure.h"
#include "crypto/random.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

Secret *cipher_key_new(GError **error)
{
    Secret *key = secret_new(CIPHER_KEY_SIZE, error);
    if (key)
        random_fill(secret_bytes(key), CIPHER_KEY_SIZE);
    return key;
}

static bool transform(EVP_CIPHER_CTX *state, const CipherInput *input, bool encrypting, Reader text,
                      uint8_t *ret)
{
    int size;
    return state && secret_size(input->key) == CIPHER_KEY_SIZE && text.left <= INT_MAX &&
           EVP_CipherInit_ex2(state, EVP_aes_256_gcm(), (const uint8_t *)secret_bytes(input->key),
                              input->nonce, encrypting, NULL) &&
           EVP_CipherUpdate(state, NULL, &size, input->context.at, (int)input->context.left) &&
           (!text.left || EVP_CipherUpdate(state, ret, &size, text.at, (int)text.left));
}

bool cipher_encrypt(const CipherInput *input, Reader plain, uint8_t *ret, GError **error)
{
    g_autoptr(EVP_CIPHER_CTX) state = EVP_CIPHER_CTX_new();
    int size;
    return (transform(state, input, true, plain, ret) && EVP_CipherFinal_ex(state, ret, &size) &&
            EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_SIZE, ret + plain.left) >
                0) ||
           crypto_fail(error, "encrypting");
}

bool cipher_decrypt(const CipherInput *input, Reader encrypted, uint8_t *ret)
{
    Reader text;
    uint8_t tag[CIPHER_TAG_SIZE];
    if (encrypted.left < sizeof tag ||
        !reader_take(&encrypted, encrypted.left - sizeof tag, &text) ||
        !reader_copy(&encrypted, tag, sizeof tag))
        return false;
    g_autoptr(EVP_CIPHER_CTX) state = EVP_CIPHER_CTX_new();
    int size;
    return transform(state, input, false, text, ret) &&
           EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag) > 0 &&
           EVP_CipherFinal_ex(state, ret, &size);
}
