/* permit.h - proof that the rules allowed one exact call: good for five seconds and one use.
 *
 * A permit is the text 1.EXPIRES.NONCE.MAC. EXPIRES is milliseconds since 1970, in decimal, and
 * NONCE is 32 hex digits. MAC is the hex HMAC-SHA256 of four fields, each after its length as four
 * big-endian bytes: "kosa8 permit 1", EXPIRES, NONCE, and the call's digest in hex (see call.h). */
#pragma once

#include "crypto/digest.h"

#define PERMIT_KEY_SIZE 32
#define PERMIT_LIFE_MS 5000
#define PERMIT_SIZE 128

/* A key, and the permits that have been used. Any thread may use it. */
typedef struct Permits Permits;

/* Copies the key. Times here are milliseconds since 1970, as permit_now() gives them. */
Permits *permits_new(const uint8_t key[static PERMIT_KEY_SIZE]);
void permits_free(Permits *permits);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Permits, permits_free)
int64_t permit_now(void);

void permit_issue(Permits *permits, const char *digest, int64_t now, char ret[static PERMIT_SIZE]);
/* Uses it up. Fails with "permit.denied" if it is forged, for another call, late or used. */
MUST_USE bool permit_redeem(Permits *permits, const char *permit, const char *digest, int64_t now,
                            GError **error);
