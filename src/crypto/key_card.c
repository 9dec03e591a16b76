#include "crypto/key_card.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <p11-kit/p11-kit.h>
#include <p11-kit/uri.h>

#include "base/secret.h"
#include "crypto/key_internal.h"

#define MAX_SLOTS 64
#define MAX_URI_ATTRIBUTES 8
#define MAX_ATTRIBUTE_SIZE 8192
#define PIN_CAPACITY 256
#define ED25519_POINT_SIZE 32

G_DEFINE_AUTOPTR_CLEANUP_FUNC(P11KitUri, p11_kit_uri_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ASN1_OCTET_STRING, ASN1_OCTET_STRING_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ASN1_OBJECT, ASN1_OBJECT_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY_CTX, EVP_PKEY_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

typedef struct {
    CK_FUNCTION_LIST **registered; /* all that p11-kit knows of, or NULL */
    CK_FUNCTION_LIST *named;       /* the one in the URI's module-path, or NULL */

    CK_FUNCTION_LIST *module;
    CK_SLOT_ID slot;
    CK_TOKEN_INFO token;
    CK_SESSION_HANDLE session;
    CK_OBJECT_HANDLE key;
    Secret *pin; /* NULL if the card needs none from us */
} Card;

static void card_free(void *data)
{
    Card *card = data;
    if (card->session)
        card->module->C_CloseSession(card->session);
    if (card->registered)
        p11_kit_modules_finalize_and_release(card->registered);
    if (card->named) {
        p11_kit_module_finalize(card->named);
        p11_kit_module_release(card->named);
    }
    g_clear_pointer(&card->pin, secret_unref);
    g_free(card);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Card, card_free)

static bool check(CK_RV result, const char *doing, GError **error)
{
    if (result == CKR_PIN_INCORRECT || result == CKR_PIN_LEN_RANGE)
        return fail(error, "passphrase.denied",
                    "the card refused the PIN\nTry again with care: cards lock after a few tries.");
    return result == CKR_OK || fail(error, "card.failed",
                                    "the card failed while %s: %s\nCheck the card and its reader.",
                                    doing, p11_kit_strerror(result));
}

bool key_is_card_uri(const char *text)
{
    return g_str_has_prefix(text, "pkcs11:");
}

static bool load_modules(Card *card, const P11KitUri *uri, GError **error)
{
    p11_kit_be_quiet();
    const char *path = p11_kit_uri_get_module_path(uri);
    if (!path) {
        card->registered = p11_kit_modules_load_and_initialize(0);
        return card->registered ||
               fail(error, "card.failed",
                    "p11-kit cannot load its drivers\nName one: pkcs11:...?module-path=FILE.");
    }
    CK_FUNCTION_LIST *module = p11_kit_module_load(path, 0);
    if (module && p11_kit_module_initialize(module) == CKR_OK) {
        card->named = module;
        return true;
    }
    if (module)
        p11_kit_module_release(module);
    return fail(
        error, "card.not_found",
        "cannot load %s as a PKCS #11 driver\nCheck module-path, and the driver's settings.", path);
}

static bool module_matches(CK_FUNCTION_LIST *module, P11KitUri *uri)
{
    CK_INFO info;
    g_autofree char *name = p11_kit_module_get_name(module);
    const char *wanted = p11_kit_uri_get_module_name(uri);
    /* A trusted module is the system's store of certificates, which holds no private key. */
    return !(p11_kit_module_get_flags(module) & P11_KIT_MODULE_TRUSTED) &&
           (!wanted || g_strcmp0(wanted, name) == 0) && module->C_GetInfo(&info) == CKR_OK &&
           p11_kit_uri_match_module_info(uri, &info);
}

/* Returns how many of the module's tokens match, and keeps the last. */
static unsigned find_tokens(Card *card, CK_FUNCTION_LIST *module, P11KitUri *uri)
{
    CK_SLOT_ID slots[MAX_SLOTS], wanted = p11_kit_uri_get_slot_id(uri);
    CK_ULONG count = MAX_SLOTS;
    if (!module_matches(module, uri) || module->C_GetSlotList(CK_TRUE, slots, &count) != CKR_OK)
        return 0;
    unsigned found = 0;
    for (CK_ULONG i = 0; i < MIN(count, MAX_SLOTS); i++) {
        CK_SLOT_INFO slot;
        CK_TOKEN_INFO token;
        if ((wanted != (CK_SLOT_ID)-1 && wanted != slots[i]) ||
            module->C_GetSlotInfo(slots[i], &slot) != CKR_OK ||
            module->C_GetTokenInfo(slots[i], &token) != CKR_OK ||
            !(token.flags & CKF_TOKEN_INITIALIZED) || !p11_kit_uri_match_slot_info(uri, &slot) ||
            !p11_kit_uri_match_token_info(uri, &token))
            continue;
        card->module = module;
        card->slot = slots[i];
        card->token = token;
        found++;
    }
    return found;
}

/* Exactly one, since trying a PIN on the wrong card helps to lock it. */
static bool open_token(Card *card, P11KitUri *uri, GError **error)
{
    unsigned found = card->named ? find_tokens(card, card->named, uri) : 0;
    for (CK_FUNCTION_LIST **module = card->registered; module && *module; module++)
        found += find_tokens(card, *module, uri);
    if (found == 0)
        return fail(error, "card.not_found",
                    "no card matches the pkcs11: URI\n"
                    "Insert it, and check its name with `p11-kit list-modules`.");
    if (found > 1)
        return fail(error, "card.conflict",
                    "%u cards match the pkcs11: URI\nName one with token=LABEL or serial=NUMBER.",
                    found);
    return check(
        card->module->C_OpenSession(card->slot, CKF_SERIAL_SESSION, NULL, NULL, &card->session),
        "opening", error);
}

static bool get_pin(Card *card, const P11KitUri *uri, KeyPassphrase *ask, GError **error)
{
    const char *given = p11_kit_uri_get_pin_value(uri);
    if (given) {
        card->pin = secret_from(given, strlen(given), error);
        return card->pin != NULL;
    }
    if (card->token.flags & CKF_PROTECTED_AUTHENTICATION_PATH)
        return true;
    g_autofree char *label = p11_kit_space_strdup(card->token.label, sizeof card->token.label);
    g_autofree char *name = g_strconcat("the card ", label, NULL);
    card->pin = secret_new(PIN_CAPACITY, error);
    return card->pin && ask(name, secret_bytes(card->pin), PIN_CAPACITY, error);
}

static bool log_in(const Card *card, CK_USER_TYPE as, GError **error)
{
    char *pin = card->pin ? secret_bytes(card->pin) : NULL;
    CK_RV result = card->module->C_Login(card->session, as, (uint8_t *)pin, pin ? strlen(pin) : 0);
    return result == CKR_USER_ALREADY_LOGGED_IN || check(result, "checking the PIN", error);
}

/* Returns 0, 1 or, for more, 2. */
static CK_ULONG find_objects(const Card *card, CK_OBJECT_CLASS class, const CK_ATTRIBUTE *wanted,
                             size_t wanted_count, CK_OBJECT_HANDLE *ret)
{
    CK_ATTRIBUTE template[MAX_URI_ATTRIBUTES + 1] = { { CKA_CLASS, &class, sizeof class } };
    CK_ULONG size = 1, count = 0;
    for (size_t i = 0; i < MIN(wanted_count, MAX_URI_ATTRIBUTES); i++)
        if (wanted[i].type != CKA_CLASS)
            template[size++] = wanted[i];
    CK_OBJECT_HANDLE found[2] = { 0 };
    if (card->module->C_FindObjectsInit(card->session, template, size) != CKR_OK)
        return 0;
    if (card->module->C_FindObjects(card->session, found, G_N_ELEMENTS(found), &count) != CKR_OK)
        count = 0;
    card->module->C_FindObjectsFinal(card->session);
    *ret = found[0];
    return count;
}

static bool find_private_key(Card *card, P11KitUri *uri, GError **error)
{
    CK_ULONG count = 0;
    const CK_ATTRIBUTE *wanted = p11_kit_uri_get_attributes(uri, &count);
    count = find_objects(card, CKO_PRIVATE_KEY, wanted, count, &card->key);
    if (count == 0)
        return fail(error, "key.not_found",
                    "the card has no such private key\nCheck object= and id= in the pkcs11: URI.");
    return count == 1 || fail(error, "key.conflict",
                              "the card has several such keys\n"
                              "Name one with object=LABEL or id=%%01 in the pkcs11: URI.");
}

/* Empty if the object has no such attribute. */
static GBytes *read_attribute(const Card *card, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type)
{
    uint8_t value[MAX_ATTRIBUTE_SIZE];
    CK_ATTRIBUTE attribute = { type, value, sizeof value };
    bool found = card->module->C_GetAttributeValue(card->session, object, &attribute, 1) == CKR_OK;
    return g_bytes_new(value, found ? MIN(attribute.ulValueLen, sizeof value) : 0);
}

static EVP_PKEY *key_from_point(GBytes *curve, const uint8_t *point, size_t size)
{
    if (size == ED25519_POINT_SIZE)
        return EVP_PKEY_new_raw_public_key_ex(NULL, "ED25519", NULL, point, size);
    const uint8_t *der = g_bytes_get_data(curve, NULL);
    g_autoptr(ASN1_OBJECT) oid = d2i_ASN1_OBJECT(NULL, &der, (long)g_bytes_get_size(curve));
    const char *group = oid ? OBJ_nid2sn(OBJ_obj2nid(oid)) : NULL;
    g_autoptr(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (!group || !context || EVP_PKEY_fromdata_init(context) != 1)
        return NULL;
    OSSL_PARAM parts[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)group, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (void *)point, size),
        OSSL_PARAM_construct_end(),
    };
    EVP_PKEY *key = NULL;
    return EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parts) == 1 ? key : NULL;
}

/* The standard wraps the point in an OCTET STRING, and some drivers do not. */
static EVP_PKEY *read_public_key(const Card *card, CK_OBJECT_HANDLE object)
{
    g_autoptr(GBytes) curve = read_attribute(card, object, CKA_EC_PARAMS);
    g_autoptr(GBytes) point = read_attribute(card, object, CKA_EC_POINT);
    size_t size;
    const uint8_t *bare = g_bytes_get_data(point, &size), *der = bare;
    if (size == 0 || g_bytes_get_size(curve) == 0)
        return NULL;
    g_autoptr(ASN1_OCTET_STRING) wrapped = d2i_ASN1_OCTET_STRING(NULL, &der, (long)size);
    EVP_PKEY *key = wrapped ? key_from_point(curve, ASN1_STRING_get0_data(wrapped),
                                             (size_t)ASN1_STRING_length(wrapped))
                            : NULL;
    return key ? key : key_from_point(curve, bare, size);
}

static EVP_PKEY *read_certified_key(const Card *card, CK_OBJECT_HANDLE object)
{
    g_autoptr(GBytes) value = read_attribute(card, object, CKA_VALUE);
    const uint8_t *der = g_bytes_get_data(value, NULL);
    g_autoptr(X509) certificate = der ? d2i_X509(NULL, &der, (long)g_bytes_get_size(value)) : NULL;
    return certificate ? X509_get_pubkey(certificate) : NULL;
}

/* From the public key or the certificate that shares the private key's ID, or else its label. */
static Key *find_public_half(const Card *card, GError **error)
{
    g_autoptr(GBytes) id = read_attribute(card, card->key, CKA_ID);
    g_autoptr(GBytes) label = read_attribute(card, card->key, CKA_LABEL);
    GBytes *link = g_bytes_get_size(id) ? id : label;
    const CK_ATTRIBUTE same = { link == id ? CKA_ID : CKA_LABEL,
                                (void *)g_bytes_get_data(link, NULL), g_bytes_get_size(link) };
    CK_OBJECT_HANDLE object;
    EVP_PKEY *pair = NULL;
    if (find_objects(card, CKO_PUBLIC_KEY, &same, 1, &object))
        pair = read_public_key(card, object);
    if (!pair && find_objects(card, CKO_CERTIFICATE, &same, 1, &object))
        pair = read_certified_key(card, object);
    ERR_clear_error();
    if (!pair)
        return fail_null(error, "key.incompatible",
                         "the card has no Ed25519, P-256 or P-384 public key or certificate for "
                         "that key\nMake a key pair of one of those types on it.");
    return key_adopt(pair, error);
}

static bool sign_on_card(void *data, bool is_ecdsa, Reader input, uint8_t *ret, size_t size,
                         GError **error)
{
    const Card *card = data;
    CK_MECHANISM mechanism = { is_ecdsa ? CKM_ECDSA : CKM_EDDSA };
    g_autoptr(GBytes) always = read_attribute(card, card->key, CKA_ALWAYS_AUTHENTICATE);
    const CK_BBOOL *wants_pin_again = g_bytes_get_data(always, NULL);
    CK_ULONG made = size;
    return check(card->module->C_SignInit(card->session, &mechanism, card->key), "signing",
                 error) &&
           (!wants_pin_again || !*wants_pin_again || log_in(card, CKU_CONTEXT_SPECIFIC, error)) &&
           check(card->module->C_Sign(card->session, (uint8_t *)input.at, input.left, ret, &made),
                 "signing", error) &&
           check(made == size ? CKR_OK : CKR_SIGNATURE_LEN_RANGE, "signing", error);
}

Key *key_open_card(const char *text, KeyPassphrase *ask, GError **error)
{
    g_autoptr(P11KitUri) uri = p11_kit_uri_new();
    if (!uri || p11_kit_uri_parse(text, P11_KIT_URI_FOR_ANY, uri) != P11_KIT_URI_OK ||
        p11_kit_uri_any_unrecognized(uri) || p11_kit_uri_get_pin_source(uri))
        return fail_null(error, "key.invalid",
                         "the pkcs11: URI is malformed, or has a part that kosa8 does not use\n"
                         "Write it like 'pkcs11:token=LABEL;object=LABEL', in quotes.");
    g_autoptr(Card) card = g_new0(Card, 1);
    if (!load_modules(card, uri, error) || !open_token(card, uri, error))
        return NULL;
    if ((card->token.flags & CKF_LOGIN_REQUIRED) &&
        (!get_pin(card, uri, ask, error) || !log_in(card, CKU_USER, error)))
        return NULL;
    Key *key = find_private_key(card, uri, error) ? find_public_half(card, error) : NULL;
    if (key)
        key_set_signer(key, (KeySigner){ sign_on_card, card_free, g_steal_pointer(&card) });
    return key;
}
