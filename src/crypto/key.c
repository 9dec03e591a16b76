/* key.c - the supported algorithms, and bare signatures with them. */
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/x509.h>

#include "crypto/digest.h"
#include "crypto/failure.h"
#include "crypto/key_internal.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ECDSA_SIG, ECDSA_SIG_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

#define MAX_DER_SIGNATURE_SIZE 128

typedef struct {
    const char *name;
    const char *algorithm;
    const char *curve, *digest; /* OpenSSL's names; NULL for Ed25519 */
    size_t signature_size;
} Suite;

static const Suite suites[] = {
    [KEY_ED25519] = { "ed25519", "ed25519", NULL, NULL, 64 },
    [KEY_P256] = { "p256", "ecdsa-p256-sha256", "prime256v1", "SHA256", 64 },
    [KEY_P384] = { "p384", "ecdsa-p384-sha384", "secp384r1", "SHA384", 96 },
};

struct Key {
    EVP_PKEY *pair;
    const Suite *suite;
    char *id;
    KeySigner signer; /* zeroed unless `pair` lacks its private half */
};

static const Suite *suite_of(const EVP_PKEY *pair)
{
    if (EVP_PKEY_is_a(pair, "ED25519"))
        return &suites[KEY_ED25519];
    char curve[64];
    if (!EVP_PKEY_is_a(pair, "EC") || !EVP_PKEY_get_group_name(pair, curve, sizeof curve, NULL))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(suites); i++)
        if (g_strcmp0(suites[i].curve, curve) == 0)
            return &suites[i];
    return NULL;
}

/* One key must have one ID however its file spells it, or one signer could count as two. */
static bool normalise_encoding(EVP_PKEY *pair)
{
    return EVP_PKEY_set_utf8_string_param(pair, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                          OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED) &&
           EVP_PKEY_set_utf8_string_param(pair, OSSL_PKEY_PARAM_EC_ENCODING,
                                          OSSL_PKEY_EC_ENCODING_GROUP);
}

/* The point at infinity, for one, would accept signatures that anybody can make. */
static bool has_valid_point(EVP_PKEY *pair)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
    bool valid = context && EVP_PKEY_public_check_quick(context) == 1;
    EVP_PKEY_CTX_free(context);
    return valid;
}

Key *key_adopt(EVP_PKEY *pair, GError **error)
{
    g_autoptr(Key) key = g_new0(Key, 1);
    key->pair = pair;
    key->suite = suite_of(pair);
    if (!key->suite) {
        ERR_clear_error();
        return fail_null(error, "key.incompatible",
                         "the key is not Ed25519, P-256 or P-384\n"
                         "Make one with: kosa8 key new FILE");
    }

    uint8_t *der = NULL;
    bool usable = !key->suite->curve || (has_valid_point(pair) && normalise_encoding(pair));
    int size = usable ? i2d_PUBKEY(pair, &der) : 0;
    if (size <= 0) {
        crypto_fail(error, "checking the key");
        return NULL;
    }
    key->id = digest_hex_of(der, (size_t)size);
    OPENSSL_free(der);
    return g_steal_pointer(&key);
}

Key *key_generate(KeyType type, GError **error)
{
    const char *curve = suites[type].curve;
    EVP_PKEY *pair = curve ? EVP_PKEY_Q_keygen(NULL, NULL, "EC", curve)
                           : EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    if (!pair) {
        crypto_fail(error, "making a key");
        return NULL;
    }
    return key_adopt(pair, error);
}

void key_free(Key *key)
{
    if (!key)
        return;
    if (key->signer.free)
        key->signer.free(key->signer.context);
    EVP_PKEY_free(key->pair);
    g_free(key->id);
    g_free(key);
}

bool key_type_parse(const char *name, KeyType *ret, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(suites); i++) {
        if (strcmp(suites[i].name, name) == 0) {
            *ret = (KeyType)i;
            return true;
        }
    }
    return fail(error, "key.invalid", "'%s' is not a key type\nUse ed25519, p256 or p384.", name);
}

EVP_PKEY *key_pair(const Key *key)
{
    return key->pair;
}

void key_set_signer(Key *key, KeySigner signer)
{
    key->signer = signer;
}

const char *key_type_name(const Key *key)
{
    return key->suite->name;
}

const char *key_id(const Key *key)
{
    return key->id;
}

const char *key_algorithm(const Key *key)
{
    return key->suite->algorithm;
}

size_t key_signature_size(const Key *key)
{
    return key->suite->signature_size;
}

/* ECDSA accepts both s and its negation. We use only the lower, so that nobody but the signer can
 * turn one valid signature into another. */
static BIGNUM *lower_s(const Key *key, const BIGNUM *s)
{
    g_autoptr(BIGNUM) negated = NULL;
    if (!EVP_PKEY_get_bn_param(key->pair, OSSL_PKEY_PARAM_EC_ORDER, &negated) ||
        !BN_sub(negated, negated, s))
        return NULL;
    return BN_dup(BN_cmp(negated, s) < 0 ? negated : s);
}

static bool ecdsa_from_der(const Key *key, const uint8_t *der, size_t size, uint8_t *ret)
{
    int half = (int)key->suite->signature_size / 2;
    g_autoptr(ECDSA_SIG) numbers = d2i_ECDSA_SIG(NULL, &der, (long)size);
    g_autoptr(BIGNUM) s = numbers ? lower_s(key, ECDSA_SIG_get0_s(numbers)) : NULL;
    return s && BN_bn2binpad(ECDSA_SIG_get0_r(numbers), ret, half) == half &&
           BN_bn2binpad(s, ret + half, half) == half;
}

static BIGNUM *take_number(Reader *r, size_t size)
{
    Reader bytes;
    return reader_take(r, size, &bytes) ? BN_bin2bn(bytes.at, (int)size, NULL) : NULL;
}

static bool ecdsa_to_der(const Key *key, Reader signature,
                         uint8_t der[static MAX_DER_SIGNATURE_SIZE], Reader *ret)
{
    size_t half = key->suite->signature_size / 2;
    g_autoptr(BIGNUM) r = take_number(&signature, half);
    g_autoptr(BIGNUM) s = take_number(&signature, half);
    g_autoptr(BIGNUM) lower = s ? lower_s(key, s) : NULL;
    g_autoptr(ECDSA_SIG) numbers = ECDSA_SIG_new();
    if (!r || !lower || !numbers || BN_cmp(lower, s) != 0)
        return false;
    ECDSA_SIG_set0(numbers, g_steal_pointer(&r), g_steal_pointer(&s));

    uint8_t *end = der;
    int size = i2d_ECDSA_SIG(numbers, &end);
    *ret = reader_of(der, (size_t)MAX(size, 0));
    return size > 0;
}

static bool make_s_lower(const Key *key, uint8_t *signature)
{
    int half = (int)key->suite->signature_size / 2;
    g_autoptr(BIGNUM) s = BN_bin2bn(signature + half, half, NULL);
    g_autoptr(BIGNUM) lower = s ? lower_s(key, s) : NULL;
    return lower && BN_bn2binpad(lower, signature + half, half) == half;
}

static bool sign_elsewhere(const Key *key, Reader message, uint8_t *ret, GError **error)
{
    const Suite *suite = key->suite;
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t size = 0;
    if (suite->curve &&
        !EVP_Q_digest(NULL, suite->digest, NULL, message.at, message.left, digest, &size))
        return crypto_fail(error, "signing");
    if (!key->signer.sign(key->signer.context, suite->curve != NULL,
                          suite->curve ? reader_of(digest, size) : message, ret,
                          suite->signature_size, error))
        return false;
    /* Only a label ties the two halves together on a card. */
    return ((!suite->curve || make_s_lower(key, ret)) &&
            key_verify(key, message, reader_of(ret, suite->signature_size))) ||
           fail(error, "key.damaged",
                "the card's signature does not fit its public key\n"
                "Give each key pair on the card an ID of its own.");
}

bool key_sign(const Key *key, Reader message, uint8_t ret[static KEY_MAX_SIGNATURE_SIZE],
              GError **error)
{
    if (key->signer.sign)
        return sign_elsewhere(key, message, ret, error);
    uint8_t native[MAX_DER_SIGNATURE_SIZE];
    size_t size = sizeof native;
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (!context ||
        EVP_DigestSignInit_ex(context, NULL, key->suite->digest, NULL, NULL, key->pair, NULL) !=
            1 ||
        EVP_DigestSign(context, native, &size, message.at, message.left) != 1)
        return crypto_fail(error, "signing");
    if (key->suite->curve)
        return ecdsa_from_der(key, native, size, ret) || crypto_fail(error, "signing");
    memcpy(ret, native, key->suite->signature_size);
    return true;
}

bool key_verify(const Key *key, Reader message, Reader signature)
{
    uint8_t der[MAX_DER_SIGNATURE_SIZE];
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    const char *digest = key->suite->digest;
    bool valid =
        context && signature.left == key->suite->signature_size &&
        (!key->suite->curve || ecdsa_to_der(key, signature, der, &signature)) &&
        EVP_DigestVerifyInit_ex(context, NULL, digest, NULL, NULL, key->pair, NULL) == 1 &&
        EVP_DigestVerify(context, signature.at, signature.left, message.at, message.left) == 1;
    ERR_clear_error();
    return valid;
}
