#include "rules/permit.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#include "base/lock.h"
#include "crypto/hmac.h"
#include "crypto/random.h"

#define NONCE_SIZE 16
#define NUMBER_SIZE 21

struct Permits {
    GMutex lock;
    Hmac *hmac;
    GHashTable *used; /* only genuine permits enter it, so no stranger chooses its keys */
    GQueue spent;     /* of Spent, in the order of use */
    int64_t
        forgotten; /* the latest expiry among those no longer kept, in case the clock goes back */
};

typedef struct {
    int64_t expires;
    char nonce[2 * NONCE_SIZE + 1];
} Spent;

Permits *permits_new(const uint8_t key[static PERMIT_KEY_SIZE])
{
    Permits *permits = g_new0(Permits, 1);
    g_mutex_init(&permits->lock);
    permits->hmac = hmac_new(key, PERMIT_KEY_SIZE);
    permits->used = g_hash_table_new(g_str_hash, g_str_equal);
    return permits;
}

void permits_free(Permits *permits)
{
    if (!permits)
        return;
    g_hash_table_unref(permits->used);
    g_queue_clear_full(&permits->spent, g_free);
    hmac_free(permits->hmac);
    g_mutex_clear(&permits->lock);
    g_free(permits);
}

int64_t permit_now(void)
{
    return g_get_real_time() / 1000;
}

static void write_permit(Permits *permits, const Spent *terms, const char *digest,
                         char ret[static PERMIT_SIZE])
{
    char expires[NUMBER_SIZE], mac[DIGEST_HEX_LENGTH + 1];
    g_snprintf(expires, sizeof expires, "%" PRId64, terms->expires);
    const char *const fields[] = { "kosa8 permit 1", expires, terms->nonce, digest };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        hmac_add_text(permits->hmac, fields[i]);
    hmac_finish_hex(permits->hmac, mac);
    g_snprintf(ret, PERMIT_SIZE, "1.%s.%s.%s", expires, terms->nonce, mac);
}

void permit_issue(Permits *permits, const char *digest, int64_t now, char ret[static PERMIT_SIZE])
{
    g_autofree char *nonce = random_hex(NONCE_SIZE);
    Spent terms = { .expires = now + PERMIT_LIFE_MS };
    g_strlcpy(terms.nonce, nonce, sizeof terms.nonce);
    LOCK_SCOPE(&permits->lock);
    write_permit(permits, &terms, digest, ret);
}

static bool is_genuine(Permits *permits, const char *permit, const char *digest, Spent *ret)
{
    Reader rest = reader_of(permit, strlen(permit)), number, nonce;
    char expires[NUMBER_SIZE], expected[PERMIT_SIZE];
    if (!reader_literal(&rest, "1.") || !reader_until(&rest, '.', &number) ||
        !reader_until(&rest, '.', &nonce) || !reader_to_string(number, expires, sizeof expires) ||
        !reader_to_string(nonce, ret->nonce, sizeof ret->nonce) ||
        !g_ascii_string_to_signed(expires, 10, 0, INT64_MAX, &ret->expires, NULL))
        return false;
    write_permit(permits, ret, digest, expected);
    return strlen(permit) == strlen(expected) &&
           CRYPTO_memcmp(permit, expected, strlen(expected)) == 0;
}

static void forget_expired(Permits *permits, int64_t now)
{
    for (Spent *oldest; (oldest = g_queue_peek_head(&permits->spent)) && oldest->expires < now;) {
        permits->forgotten = MAX(permits->forgotten, oldest->expires);
        g_hash_table_remove(permits->used, oldest->nonce);
        g_free(g_queue_pop_head(&permits->spent));
    }
}

bool permit_redeem(Permits *permits, const char *permit, const char *digest, int64_t now,
                   GError **error)
{
    LOCK_SCOPE(&permits->lock);
    g_autofree Spent *terms = g_new0(Spent, 1);
    forget_expired(permits, now);
    if (!permit || !is_genuine(permits, permit, digest, terms))
        return fail(error, "permit.denied", "there is no permit for this call");
    if (terms->expires < now || terms->expires - PERMIT_LIFE_MS > now ||
        terms->expires <= permits->forgotten)
        return fail(error, "permit.denied", "the permit has expired\nMake the call again.");
    if (g_hash_table_contains(permits->used, terms->nonce))
        return fail(error, "permit.denied", "the permit has been used");
    g_hash_table_add(permits->used, terms->nonce);
    g_queue_push_tail(&permits->spent, g_steal_pointer(&terms));
    return true;
}
