/* No envelope but the one that was signed may verify. */
#include "crypto/envelope.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The key and the envelope of tests/fixtures/signature-v1/p256. */
static const char public_key[] =
    "-----BEGIN PUBLIC KEY-----\n"
    "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEr28IRXK2Uja+UsGPBveyKwgVUXX4\n"
    "7m9ncWRnlsoaN/aOJuMbFADh7Em+nta6ua/0wm4FF/clSn6jBWYrm7tm9w==\n"
    "-----END PUBLIC KEY-----\n";
static const char genuine[] =
    "{\"algorithm\":\"ecdsa-p256-sha256\",\"key\":"
    "\"3c396605ff182048f1aacff19a9919c48a8a2aeb8d1b51e71ebe7e73217024d1\",\"purpose\":\"kit\","
    "\"signature\":"
    "\"d2d0de8a5bd02f3233f6ec2ddb95917d10b7de1c2ca8a8a866b9155bb03ea0d05dbb1669791fed601fcfca9dbe00"
    "70851c9c382724770de0e986ca1bb5b2b841\",\"v\":1}";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static Key *key;
    if (!key)
        key = key_parse_public(public_key, NULL);

    g_autoptr(json_t) envelope = json_parse(bytes, size, NULL);
    if (!envelope)
        return 0;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) expected = json_parse(genuine, strlen(genuine), NULL);
    bool verified = envelope_verify(envelope, key, PURPOSE_KIT, "version: 1\n", 11, &error);
    if (verified != (bool)json_equal(envelope, expected))
        g_error("wrong verdict on an envelope");
    return 0;
}
