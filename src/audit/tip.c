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
    AuditPosition start = { .first = 1 };
    memset(start.mac, '0', DIGEST_HEX_LENGTH);
    return start;
}

bool audit_position_take(Reader *file, AuditPosition *ret)
{
    Reader sequence, mac;
    return reader_literal(file, "{\"v\":1,\"log\":\"") && reader_skip(file, AUDIT_LOG_ID_LENGTH) &&
           reader_literal(file, "\",\"key\":\"") && reader_skip(file, AUDIT_KEY_ID_LENGTH) &&
           reader_literal(file, "\",\"seq\":") && reader_until(file, ',', &sequence) &&
           audit_number_parse(sequence, &ret->sequence) && reader_literal(file, "\"entry\":\"") &&
           reader_until(file, '"', &mac) && reader_to_string(mac, ret->mac, sizeof ret->mac);
}

static void render(AuditKey *key, const AuditPosition *tip, char ret[static TIP_SIZE])
{
    char sequence[AUDIT_NUMBER_CAPACITY], first[AUDIT_NUMBER_CAPACITY], size[AUDIT_NUMBER_CAPACITY];
    char mac[DIGEST_HEX_LENGTH + 1];
    g_snprintf(sequence, sizeof sequence, "%" PRIu64, tip->sequence);
    g_snprintf(first, sizeof first, "%" PRIu64, tip->first);
    g_snprintf(size, sizeof size, "%" PRIu64, tip->offset);
    audit_key_mac(key, "kosa8 audit tip", (const char *[]){ sequence, tip->mac, first, size, NULL },
                  mac);

    int used = snprintf(ret, TIP_SIZE,
                        "{\"v\":1,\"log\":\"%s\",\"key\":\"%s\",\"seq\":%s,\"entry\":\"%s\","
                        "\"first\":%s,\"size\":%s,\"mac\":\"%s\"}",
                        key->log_id, key->id, sequence, tip->mac, first, size, mac);
    memset(ret + used, ' ', TIP_SIZE - (size_t)used);
    ret[TIP_SIZE - 1] = '\n';
}

/* Picks out what varies. Spelling the tip again from that checks every other byte. */
bool audit_tip_parse(Reader file, AuditKey *key, AuditPosition *ret)
{
    Reader rest = file, first, size;
    AuditPosition tip;
    if (file.left != TIP_SIZE || !audit_position_take(&rest, &tip) ||
        !reader_literal(&rest, ",\"first\":") || !reader_until(&rest, ',', &first) ||
        !audit_number_parse(first, &tip.first) || !reader_literal(&rest, "\"size\":") ||
        !reader_until(&rest, ',', &size) || !audit_number_parse(size, &tip.offset))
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
