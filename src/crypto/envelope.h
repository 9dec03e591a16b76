/* envelope.h - the one signature format, specified in docs/formats.md.
 *
 * An envelope is a small JSON object that travels beside the bytes it signs. Several signers make
 * several envelopes. */
#pragma once

#include "base/json.h"
#include "crypto/key.h"

#define ENVELOPE_MAX_PAYLOAD_SIZE (64 << 20)

/* A signature made for one purpose is worthless for any other. */
typedef enum {
    PURPOSE_POLICY,
    PURPOSE_REQUEST,
    PURPOSE_APPROVAL,
    PURPOSE_SEAL,
    PURPOSE_KIT,
    PURPOSE_EVIDENCE,
    PURPOSE_AUDIT_CHECKPOINT,
    PURPOSE_TOOL, /* a pin, or a held call */
    PURPOSE_BUNDLE,
    PURPOSE_LICENCE,
} Purpose;

json_t *envelope_sign(const Key *key, Purpose purpose, const void *payload, size_t size,
                      GError **error);

/* Fails with "signature.denied" if `trusted` is not the signer, "signature.incompatible" for a
 * later version, and "signature.damaged" if the envelope or the payload was changed. */
MUST_USE bool envelope_verify(const json_t *envelope, const Key *trusted, Purpose purpose,
                              const void *payload, size_t size, GError **error);

/* The key_id() that the envelope claims, or NULL. Good only for choosing among trusted keys. */
const char *envelope_claimed_signer(const json_t *envelope);
