#include "audit/tip.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/entry.h"

/* One sector, which a disk writes whole or not at all. So the tip is overwritten in place, with no
 * rename, no new block and no journal commit. */
#define TIP_SIZE 512
#define READ_ATTEMPTS 4
#define READ_PAUSE_MICROSECONDS 25000

AuditPosition audit_position_start(void)
{
    AuditPosition start = { 0 };
    memset(start.mac, '0', DIGEST_HEX_LENGTH);
    return start;
}

static void render(AuditKey *key, const AuditPosition *tip, char ret[static TIP_SIZE])
{
    char sequence[AUDIT_NUMBER_CAPACITY], size[AUDIT_NUMBER_CAPACITY], mac[DIGEST_HEX_LENGTH + 1];
    g_snprintf(sequence, sizeof sequence, "%" PRIu64, tip->sequence);
    g_snprintf(size, sizeof size, "%" PRIu64, tip->offset);

    const char *fields[] = {
        "kosa8 audit tip", "1", key->log_id, key->id, sequence, tip->mac, "1", size,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        hmac_add_text(key->hmac, fields[i]);
    hmac_finish_hex(key->hmac, mac);

    int used = snprintf(ret, TIP_SIZE,
                        "{\"v\":1,\"log\":\"%s\",\"key\":\"%s\",\"seq\":%s,\"entry\":\"%s\","
                        "\"first\":1,\"size\":%s,\"mac\":\"%s\"}",
                        key->log_id, key->id, sequence, tip->mac, size, mac);
    memset(ret + used, ' ', TIP_SIZE - (size_t)used);
    ret[TIP_SIZE - 1] = '\n';
}

/* Picks out what varies. Spelling the tip again from that checks every other byte. */
bool audit_tip_parse(Reader file, AuditKey *key, AuditPosition *ret)
{
    Reader rest = file, sequence, mac, size;
    AuditPosition tip;
    if (file.left != TIP_SIZE ||
        !reader_skip(&rest, strlen("{\"v\":1,\"log\":\"\",\"key\":\"\",\"seq\":") +
                                AUDIT_LOG_ID_LENGTH + AUDIT_KEY_ID_LENGTH) ||
        !reader_until(&rest, ',', &sequence) || !audit_number_parse(sequence, &tip.sequence) ||
        !reader_literal(&rest, "\"entry\":\"") || !reader_until(&rest, '"', &mac) ||
        !reader_to_string(mac, tip.mac, sizeof tip.mac) ||
        !reader_literal(&rest, ",\"first\":1,\"size\":") || !reader_until(&rest, ',', &size) ||
        !audit_number_parse(size, &tip.offset))
        return false;

    char expected[TIP_SIZE];
    render(key, &tip, expected);
    if (CRYPTO_memcmp(expected, file.at, TIP_SIZE) != 0)
        return false;
    *ret = tip;
    return true;
}

bool audit_tip_read(int fd, AuditKey *key, AuditPosition *ret, GError **error)
{
    /* A read that overlaps the daemon's write can see half of each tip. A lock would prevent that,
     * but would let a stopped reader stall every command. */
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        if (attempt > 1)
            g_usleep(READ_PAUSE_MICROSECONDS);
        char file[TIP_SIZE + 1];
        ssize_t size = pread(fd, file, sizeof file, 0);
        if (size < 0)
            return fail_errno(error, "reading the audit log's tip");
        if (audit_tip_parse(reader_of(file, (size_t)size), key, ret))
            return true;
    }
    return fail(error, "audit.damaged",
                "the tip " AUDIT_TIP_FILE
                " was changed, or was not made with this " AUDIT_KEY_FILE);
}

bool audit_tip_write(int fd, AuditKey *key, const AuditPosition *tip, GError **error)
{
    char file[TIP_SIZE];
    render(key, tip, file);
    errno = ENOSPC; /* A short write sets none. */
    if (pwrite(fd, file, sizeof file, 0) != TIP_SIZE || fdatasync(fd) != 0)
        return fail_errno(error, "writing the audit log's tip");
    return true;
}
