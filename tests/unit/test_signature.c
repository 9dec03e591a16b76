#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "crypto/envelope.h"
#include "crypto/key_internal.h"

static const char payload[] = "version: 1\n";
static const char *const type_names[] = { "ed25519", "p256", "p384" };
static char *folder;

static Key *generate(const char *type_name)
{
    KeyType type;
    g_assert_true(key_type_parse(type_name, &type, NULL));
    Key *key = key_generate(type, NULL);
    g_assert_nonnull(key);
    return key;
}

static json_t *sign(const Key *key)
{
    json_t *envelope = envelope_sign(key, PURPOSE_KIT, payload, strlen(payload), NULL);
    g_assert_nonnull(envelope);
    return envelope;
}

/* The error's code, or "ok". */
static const char *verdict_for(const json_t *envelope, const Key *key, Purpose purpose,
                               const char *text)
{
    g_autoptr(GError) error = NULL;
    return envelope_verify(envelope, key, purpose, text, strlen(text), &error) ? "ok"
                                                                               : error_code(error);
}

static const char *verdict(const json_t *envelope, const Key *key)
{
    return verdict_for(envelope, key, PURPOSE_KIT, payload);
}

static void test_binds_key_purpose_and_payload(const void *type_name)
{
    g_autoptr(Key) key = generate(type_name), other = generate(type_name);
    g_autofree char *pem = key_public_pem(key);
    g_autoptr(Key) public = key_parse_public(pem, NULL);
    /* Half of all ECDSA signatures need their s lowered. */
    for (int i = 0; i < 16; i++) {
        g_autoptr(json_t) envelope = sign(key);
        g_assert_cmpstr(verdict(envelope, public), ==, "ok");
    }

    g_autoptr(json_t) envelope = sign(key);
    g_assert_cmpstr(verdict(envelope, other), ==, "signature.denied");
    g_assert_cmpstr(verdict_for(envelope, key, PURPOSE_KIT, "version: 2\n"), ==,
                    "signature.damaged");
    json_object_set_new(envelope, "purpose", json_string("policy"));
    g_assert_cmpstr(verdict_for(envelope, key, PURPOSE_POLICY, payload), ==, "signature.damaged");
    json_object_set_new(envelope, "purpose", json_string("kit"));
    json_object_set_new(envelope, "note", json_string("unsigned"));
    g_assert_cmpstr(verdict(envelope, key), ==, "signature.damaged");
    json_object_set_new(envelope, "v", json_integer(2));
    g_assert_cmpstr(verdict(envelope, key), ==, "signature.incompatible");
    g_assert_cmpstr(verdict(NULL, key), ==, "signature.damaged");
    g_assert_null(envelope_sign(public, PURPOSE_KIT, "", 0, NULL));
}

static void test_any_changed_byte_fails(const void *type_name)
{
    g_autoptr(Key) key = generate(type_name);
    g_autoptr(json_t) envelope = sign(key);
    g_autofree char *text = json_canonical(envelope);
    for (size_t i = 0; text[i]; i++) {
        for (int flip = 1; flip <= 0x20; flip += 0x1f) {
            g_autofree char *copy = g_strdup(text);
            copy[i] = (char)(copy[i] ^ flip);
            g_autoptr(json_t) changed = json_parse(copy, strlen(text), NULL);
            g_assert_cmpstr(verdict(changed, key), !=, "ok");
        }
    }
}

static void test_negated_s_fails(void)
{
    g_autoptr(Key) key = generate("p256");
    uint8_t signature[KEY_MAX_SIGNATURE_SIZE];
    Reader message = reader_of(payload, sizeof payload);
    g_assert_true(key_sign(key, message, signature, NULL));
    g_assert_true(key_verify(key, message, reader_of(signature, 64)));

    BIGNUM *order = NULL, *s = BN_bin2bn(signature + 32, 32, NULL);
    g_assert_true(EVP_PKEY_get_bn_param(key_pair(key), OSSL_PKEY_PARAM_EC_ORDER, &order));
    g_assert_true(BN_sub(s, order, s) && BN_bn2binpad(s, signature + 32, 32) == 32);
    BN_free(order);
    BN_free(s);
    g_assert_false(key_verify(key, message, reader_of(signature, 64)));
}

static Key *reparse(EVP_PKEY *pair, GError **error)
{
    BIO *output = BIO_new(BIO_s_mem());
    char *pem = NULL;
    g_assert_true(PEM_write_bio_PUBKEY(output, pair) && BIO_write(output, "", 1) == 1);
    BIO_get_mem_data(output, &pem);
    Key *key = key_parse_public(pem, error);
    BIO_free(output);
    return key;
}

static void test_one_key_has_one_id(void)
{
    g_autoptr(Key) key = generate("p256");
    const char *spellings[][2] = { { "point-format", "compressed" }, { "encoding", "explicit" } };
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_assert_true(
            EVP_PKEY_set_utf8_string_param(key_pair(key), spellings[i][0], spellings[i][1]));
        g_autoptr(Key) respelled = reparse(key_pair(key), NULL);
        g_assert_nonnull(respelled);
        g_assert_cmpstr(key_id(respelled), ==, key_id(key));
    }
}

static void assert_refused(Key *key, GError **error, const char *code)
{
    g_assert_null(key);
    g_assert_cmpstr(error_code(*error), ==, code);
    g_clear_error(error);
}

static void test_unfit_keys_are_refused(void)
{
    GError *error = NULL;
    EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "secp256k1");
    assert_refused(reparse(pair, &error), &error, "key.incompatible");
    EVP_PKEY_free(pair);

    /* P-256's point at infinity. */
    g_assert_null(key_parse_public("-----BEGIN PUBLIC KEY-----\n"
                                   "MBkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDAgAA\n"
                                   "-----END PUBLIC KEY-----\n",
                                   NULL));
    assert_refused(key_parse_public("", &error), &error, "key.damaged");
    assert_refused(key_load_private("/dev/zero", NULL, &error), &error, "key.too_large");
}

static const char *typed;

static bool type_passphrase(const char *path, char *ret, size_t capacity, GError **error)
{
    g_strlcpy(ret, typed, capacity);
    return true;
}

static void test_files(const void *type_name)
{
    g_autoptr(Key) key = generate(type_name), other = generate(type_name);
    g_autofree char *path = g_build_filename(folder, type_name, NULL);
    g_autofree char *public_path = g_strconcat(path, ".pub", NULL);
    GError *error = NULL;
    assert_refused(key_load_private(path, NULL, &error), &error, "key.not_found");
    g_assert_true(key_save(key, path, NULL, NULL));
    g_assert_false(key_save(other, path, NULL, NULL));

    struct stat status;
    g_assert_cmpint(stat(path, &status), ==, 0);
    g_assert_cmpint(status.st_mode & 0777, ==, 0600);
    g_autoptr(Key) private = key_load_private(path, NULL, NULL);
    g_autoptr(Key) public = key_load_public(public_path, NULL);
    g_autoptr(json_t) envelope = sign(private);
    g_assert_cmpstr(verdict(envelope, public), ==, "ok");
    g_assert_cmpstr(key_id(public), ==, key_id(key));
    assert_refused(key_load_private(public_path, NULL, &error), &error, "key.damaged");
    assert_refused(key_load_public(path, &error), &error, "key.damaged");

    g_autofree char *pem = key_public_pem(key);
    g_autoptr(GString) mailed = g_string_new(pem);
    g_string_replace(mailed, "\n", "\r\n", 0);
    g_autoptr(Key) from_windows =
        key_parse_public(g_string_prepend(mailed, "\xef\xbb\xbf")->str, NULL);
    g_assert_cmpstr(key_id(from_windows), ==, key_id(key));
    g_assert_true(file_replace(public_path, g_strdelimit(pem, "\n", '\r'), strlen(pem), NULL));
    g_autoptr(Key) with_returns = key_load_public(public_path, NULL);
    g_assert_cmpstr(key_id(with_returns), ==, key_id(key));
}

static void test_passphrase(void)
{
    g_autoptr(Key) key = generate("ed25519");
    g_autofree char *path = g_build_filename(folder, "locked", NULL);
    GError *error = NULL;
    g_assert_true(key_save(key, path, "open sesame", NULL));
    assert_refused(key_load_private(path, NULL, &error), &error, "passphrase.required");
    typed = "open barley";
    assert_refused(key_load_private(path, type_passphrase, &error), &error, "passphrase.denied");
    typed = "open sesame";
    g_autoptr(Key) opened = key_load_private(path, type_passphrase, NULL);
    g_assert_cmpstr(key_id(opened), ==, key_id(key));
}

static void test_host_key_is_made_once(void)
{
    g_autofree char *path = g_build_filename(folder, "host", NULL);
    g_autoptr(Key) first = key_load_or_create(path, NULL), second = key_load_or_create(path, NULL);
    g_assert_cmpstr(key_type_name(first), ==, "p256");
    g_assert_cmpstr(key_id(first), ==, key_id(second));

    GError *error = NULL;
    g_assert_cmpint(unlink(path), ==, 0);
    assert_refused(key_load_or_create(path, &error), &error, "key.not_found");
}

static void test_fixture(const void *type_name)
{
    g_autofree char *stem =
        g_test_build_filename(G_TEST_DIST, "fixtures", "signature-v1", type_name, NULL);
    g_autofree char *key_path = g_strconcat(stem, ".pub", NULL);
    g_autofree char *envelope_path = g_strconcat(stem, ".sig", NULL);
    g_autoptr(Key) key = key_load_public(key_path, NULL);
    g_autoptr(json_t) envelope = json_load_file(envelope_path, 0, NULL);
    g_assert_nonnull(key);
    g_assert_cmpstr(verdict(envelope, key), ==, "ok");
}

static void add_for_each_type(const char *name, GTestDataFunc test)
{
    for (size_t i = 0; i < G_N_ELEMENTS(type_names); i++) {
        g_autofree char *path = g_strdup_printf("/signature/%s/%s", name, type_names[i]);
        g_test_add_data_func(path, type_names[i], test);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_for_each_type("binds", test_binds_key_purpose_and_payload);
    add_for_each_type("any-byte", test_any_changed_byte_fails);
    add_for_each_type("files", test_files);
    add_for_each_type("fixture", test_fixture);
    g_test_add_func("/signature/negated-s", test_negated_s_fails);
    g_test_add_func("/signature/one-id", test_one_key_has_one_id);
    g_test_add_func("/signature/unfit-keys", test_unfit_keys_are_refused);
    g_test_add_func("/signature/passphrase", test_passphrase);
    g_test_add_func("/signature/host-key", test_host_key_is_made_once);

    folder = g_dir_make_tmp("kosa8-keys-XXXXXX", NULL);
    int status = g_test_run();
    path_remove(folder, NULL);
    g_free(folder);
    return status;
}
