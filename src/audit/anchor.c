#include "audit/anchor.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#include "audit/entry.h"
#include "audit/folder.h"
#include "base/fd.h"
#include "base/file.h"

#define MAX_FILE_SIZE 8192

static const struct {
    const char *file, *label;
} kinds[] = {
    [ANCHOR_RETENTION] = { AUDIT_ANCHOR_FILE, "kosa8 audit anchor" },
    [ANCHOR_SHORTCUT] = { AUDIT_TREE_FILE, "kosa8 audit tree" },
};

static char *render(AnchorKind kind, AuditKey *key, const AuditAnchor *anchor)
{
    g_autofree char *sequence = g_strdup_printf("%" PRIu64, anchor->position.sequence);
    g_autofree char *peaks = merkle_peaks_hex(&anchor->tree);
    char mac[DIGEST_HEX_LENGTH + 1];
    audit_key_mac(key, kinds[kind].label,
                  (const char *[]){ sequence, anchor->position.mac, peaks, NULL }, mac);
    return g_strdup_printf("{\"v\":1,\"log\":\"%s\",\"key\":\"%s\",\"seq\":%s,\"entry\":\"%s\","
                           "\"peaks\":\"%s\",\"mac\":\"%s\"}\n",
                           key->log_id, key->id, sequence, anchor->position.mac, peaks, mac);
}

bool audit_anchor_parse(Reader file, AnchorKind kind, AuditKey *key, AuditAnchor *ret)
{
    Reader rest = file, peaks;
    AuditAnchor anchor = { 0 };
    if (!audit_position_take(&rest, &anchor.position) || !reader_literal(&rest, ",\"peaks\":\"") ||
        !reader_until(&rest, '"', &peaks) ||
        !merkle_from_peaks(anchor.position.sequence, peaks, &anchor.tree) ||
        !reader_literal(&rest, ",\"mac\":\"") || !reader_skip(&rest, DIGEST_HEX_LENGTH) ||
        !reader_equals(rest, "\"}\n"))
        return false;
    anchor.position.first = anchor.position.sequence + 1;

    g_autofree char *expected = key ? render(kind, key, &anchor) : NULL;
    if (key && (strlen(expected) != file.left || CRYPTO_memcmp(expected, file.at, file.left) != 0))
        return false;
    *ret = anchor;
    return true;
}

bool audit_anchor_read(const char *folder, AnchorKind kind, AuditKey *key, AuditAnchor *ret,
                       GError **error)
{
    const char *name = kinds[kind].file;
    if (!audit_folder_has(folder, name)) {
        *ret = (AuditAnchor){ .position = audit_position_start() };
        return true;
    }
    auto_fd fd = audit_folder_open(folder, "anchor", name, error);
    if (fd < 0)
        return false;
    char file[MAX_FILE_SIZE];
    ssize_t size = fd_read_some(fd, file, sizeof file, DEADLINE_NEVER);
    if (size < 0)
        return fail_errno(error, "reading %s", name);
    return audit_anchor_parse(reader_of(file, (size_t)size), kind, key, ret) ||
           fail(error, "audit.damaged",
                "the anchor %s was changed, or was not made with this " AUDIT_KEY_FILE, name);
}

bool audit_anchor_write(const char *folder, AnchorKind kind, AuditKey *key,
                        const AuditAnchor *anchor, GError **error)
{
    g_autofree char *path = g_build_filename(folder, kinds[kind].file, NULL);
    g_autofree char *text = render(kind, key, anchor);
    return file_replace(path, text, strlen(text), error);
}
