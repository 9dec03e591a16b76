#include "crypto/envelope.h"

#include "base/writer.h"
#include "crypto/hex.h"

#define VERSION 1
#define MEMBER_COUNT 5
#define MAX_HEADER_SIZE 256

static const char *const purposes[] = {
    [PURPOSE_POLICY] = "policy",
    [PURPOSE_REQUEST] = "request",
    [PURPOSE_APPROVAL] = "approval",
    [PURPOSE_SEAL] = "seal",
    [PURPOSE_KIT] = "kit",
    [PURPOSE_EVIDENCE] = "evidence",
    [PURPOSE_AUDIT_CHECKPOINT] = "audit-checkpoint",
    [PURPOSE_TOOL] = "tool",
    [PURPOSE_BUNDLE] = "bundle",
    [PURPOSE_LICENCE] = "licence",
};

/* Built from the verifier's own key and purpose, so an envelope cannot choose its algorithm. The
 * caller frees the result, which `ret` reads. */
static uint8_t *signed_message(const Key *key, Purpose purpose, Reader payload, Reader *ret,
                               GError **error)
{
    if (payload.left > ENVELOPE_MAX_PAYLOAD_SIZE)
        return fail_null(error, "signature.too_large", "a signature covers at most %d bytes",
                         ENVELOPE_MAX_PAYLOAD_SIZE);
    const char *header[] = {
        "kosa8 signature", G_STRINGIFY(VERSION), purposes[purpose], key_algorithm(key), key_id(key),
    };
    size_t capacity = MAX_HEADER_SIZE + payload.left;
    Writer message = writer_into(g_malloc(capacity), capacity);
    for (size_t i = 0; i < G_N_ELEMENTS(header); i++)
        writer_prefixed(&message, 4, header[i], strlen(header[i]));
    writer_prefixed(&message, 4, payload.at, payload.left);
    if (message.overflowed)
        g_error("a signature's header outgrew its room");
    *ret = reader_of(message.bytes, message.size);
    return message.bytes;
}

json_t *envelope_sign(const Key *key, Purpose purpose, const void *payload, size_t size,
                      GError **error)
{
    Reader message;
    uint8_t signature[KEY_MAX_SIGNATURE_SIZE];
    g_autofree uint8_t *bytes =
        signed_message(key, purpose, reader_of(payload, size), &message, error);
    if (!bytes || !key_sign(key, message, signature, error))
        return NULL;

    char hex[2 * KEY_MAX_SIGNATURE_SIZE + 1];
    hex_encode(signature, key_signature_size(key), hex);
    return json_pack("{sissssssss}", "v", VERSION, "purpose", purposes[purpose], "algorithm",
                     key_algorithm(key), "key", key_id(key), "signature", hex);
}

/* Empty if the member is absent or not a string. */
static Reader member(const json_t *envelope, const char *name)
{
    const json_t *value = json_object_get(envelope, name);
    return reader_of(json_string_value(value), json_string_length(value));
}

static bool fail_damaged(Purpose purpose, const char *cause, GError **error)
{
    return fail(error, "signature.damaged",
                "the %s's signature %s\nGet an unchanged copy, or have it signed again.",
                purposes[purpose], cause);
}

bool envelope_verify(const json_t *envelope, const Key *trusted, Purpose purpose,
                     const void *payload, size_t size, GError **error)
{
    int64_t version = json_get_integer(envelope, "v", 0);
    if (version > VERSION)
        return fail(error, "signature.incompatible",
                    "the %s's signature is in a later format\nUpgrade kosa8.", purposes[purpose]);
    if (version != VERSION || json_object_size(envelope) != MEMBER_COUNT ||
        !envelope_claimed_signer(envelope))
        return fail_damaged(purpose, "is malformed", error);
    if (!reader_equals(member(envelope, "key"), key_id(trusted)))
        return fail(error, "signature.denied",
                    "the %s is signed by the key %.16s, not by the trusted key %.16s\n"
                    "Have it signed with the trusted key, or name its signer's public key.",
                    purposes[purpose], envelope_claimed_signer(envelope), key_id(trusted));
    if (!reader_equals(member(envelope, "purpose"), purposes[purpose]))
        return fail_damaged(purpose, "was made for another purpose", error);

    uint8_t signature[KEY_MAX_SIGNATURE_SIZE];
    size_t signature_size = key_signature_size(trusted);
    if (!reader_equals(member(envelope, "algorithm"), key_algorithm(trusted)) ||
        !hex_decode(member(envelope, "signature"), signature, signature_size))
        return fail_damaged(purpose, "is malformed", error);

    Reader message;
    g_autofree uint8_t *bytes =
        signed_message(trusted, purpose, reader_of(payload, size), &message, error);
    return bytes && (key_verify(trusted, message, reader_of(signature, signature_size)) ||
                     fail_damaged(purpose, "does not match: it was changed after signing", error));
}

const char *envelope_claimed_signer(const json_t *envelope)
{
    return json_get_string(envelope, "key");
}
