#include "audit/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "audit/entry.h"
#include "audit/lines.h"

typedef struct {
    AuditLines *lines;
    AuditKey *key;
    AuditReport *report;
} Walk;

static bool blame(AuditReport *report, const char *fault, uint64_t entry, const char *what_happened,
                  GError **error)
{
    report->fault = fault;
    report->faulty_entry = entry;
    return fail(error, "audit.damaged", "entry %" PRIu64 " %s", entry, what_happened);
}

static bool appears_later(const Walk *walk, uint64_t sequence)
{
    for (;;) {
        Reader line;
        AuditEntry entry;
        LineKind kind = audit_lines_next(walk->lines, &line, NULL);
        if (kind == LINE_END || kind == LINE_ERROR)
            return false;
        if (audit_entry_parse(line, &entry) && entry.sequence == sequence &&
            audit_entry_is_authentic(&entry, walk->key))
            return true;
    }
}

/* Says what happened to the entry that should have been on `line`. */
static bool diagnose(const Walk *walk, Reader line, GError **error)
{
    AuditReport *report = walk->report;
    uint64_t wanted = report->end.sequence + 1;
    AuditEntry entry;
    bool authentic = audit_entry_parse(line, &entry) && audit_entry_is_authentic(&entry, walk->key);

    if (authentic && entry.sequence == wanted)
        return blame(report, "replaced", wanted,
                     "does not follow the one before it: two copies of the log were joined", error);
    bool moved = appears_later(walk, wanted);
    if (authentic && entry.sequence > wanted)
        return moved ? blame(report, "reordered", wanted, "was moved: the log is reordered", error)
                     : blame(report, "deleted", wanted, "was deleted", error);
    if (moved)
        return blame(report, "inserted", wanted, "has a line inserted before it", error);
    if (wanted > report->tip.sequence)
        return blame(report, "inserted", wanted, "was inserted: the daemon did not write it",
                     error);
    return blame(report, "edited", wanted, "was edited", error);
}

static bool accept_next(const Walk *walk, Reader line)
{
    AuditPosition *end = &walk->report->end;
    AuditEntry entry;
    if (!audit_entry_parse(line, &entry) || entry.sequence != end->sequence + 1 ||
        !reader_equals(entry.fields[ENTRY_PREVIOUS], end->mac) ||
        !audit_entry_is_authentic(&entry, walk->key))
        return false;
    end->sequence++;
    end->offset += line.left + 1;
    return reader_to_string(entry.fields[ENTRY_MAC], end->mac, sizeof end->mac);
}

static bool walk_to_tip(const Walk *walk, GError **error)
{
    AuditReport *report = walk->report;
    while (report->end.sequence < report->tip.sequence) {
        Reader line;
        LineKind kind = audit_lines_next(walk->lines, &line, error);
        if (kind == LINE_ERROR)
            return false;
        if (kind == LINE_END || kind == LINE_UNFINISHED) {
            g_autofree char *what =
                g_strdup_printf("is missing: the log was truncated, and should end at %" PRIu64,
                                report->tip.sequence);
            return blame(report, "truncated", report->end.sequence + 1, what, error);
        }
        if (!accept_next(walk, line))
            return diagnose(walk, line, error);
    }
    if (strcmp(report->end.mac, report->tip.mac) != 0 || report->end.offset != report->tip.offset)
        return blame(report, "replaced", report->tip.sequence,
                     "is not the one that the tip names: they are from two copies of the log",
                     error);
    return true;
}

/* A crash leaves a line cut short or, if the power failed, blocks of zeros. It never leaves a
 * complete entry with a wrong MAC. */
static bool is_unfinished_write(const Walk *walk, LineKind kind, Reader line)
{
    Reader before_zero;
    AuditEntry entry;
    if (reader_until(&line, '\0', &before_zero))
        return true;
    return kind == LINE_UNFINISHED &&
           (!audit_entry_parse(line, &entry) || audit_entry_is_authentic(&entry, walk->key));
}

/* Nothing past the tip has been acknowledged to anyone. */
static bool walk_past_tip(const Walk *walk, GError **error)
{
    for (;;) {
        Reader line;
        LineKind kind = audit_lines_next(walk->lines, &line, error);
        if (kind == LINE_ERROR || kind == LINE_END)
            return kind == LINE_END;
        if (kind == LINE_WHOLE && accept_next(walk, line))
            continue;
        if (!is_unfinished_write(walk, kind, line))
            return diagnose(walk, line, error);
        walk->report->unfinished_size = audit_lines_end(walk->lines) - walk->report->end.offset;
        return true;
    }
}

static bool walk_from(AuditPosition start, int fd, AuditKey *key, AuditReport *report,
                      GError **error)
{
    g_autoptr(AuditLines) lines = audit_lines_new(fd, start.offset, error);
    Walk walk = { lines, key, report };
    report->end = start;
    return lines && walk_to_tip(&walk, error) && walk_past_tip(&walk, error);
}

/* The tip comes before the entries, so that a concurrent append only puts the log ahead of it. */
static bool begin_report(const AuditFiles *files, AuditKey *key, AuditReport *report,
                         GError **error)
{
    g_strlcpy(report->log_id, key->log_id, sizeof report->log_id);
    g_strlcpy(report->key_id, key->id, sizeof report->key_id);
    return audit_tip_read(files->tip, key, &report->tip, error);
}

bool audit_verify(const char *folder, AuditReport *report, GError **error)
{
    *report = (AuditReport){ 0 };
    if (audit_folder_is_unused(folder))
        return fail(error, "audit.not_found",
                    "there is no audit log in %s\n"
                    "The daemon makes one when it first starts. If it has run before, check "
                    "KOSA8_HOME: otherwise the log was removed.",
                    folder);

    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    if (!audit_files_open(folder, O_RDONLY, &files, error))
        return audit_folder_advise(folder, error);
    g_autoptr(AuditKey) key = audit_key_read(files.key, error);
    if (!key || !begin_report(&files, key, report, error) ||
        !walk_from(audit_position_start(), files.log, key, report, error))
        return audit_folder_advise(folder, error);
    return true;
}

static bool tip_entry_is_in_place(int fd, const AuditPosition *tip)
{
    g_autofree char *expected = g_strdup_printf(",\"mac\":\"%s\"}\n", tip->mac);
    size_t size = strlen(expected);
    g_autofree char *found = g_malloc(size);
    return tip->offset >= size &&
           pread(fd, found, size, (off_t)(tip->offset - size)) == (ssize_t)size &&
           memcmp(found, expected, size) == 0;
}

bool audit_verify_end(const AuditFiles *files, AuditKey *key, AuditReport *report, GError **error)
{
    *report = (AuditReport){ 0 };
    if (!begin_report(files, key, report, error))
        return false;
    /* If it is not, the walk from the start fails, and names the entry at fault. */
    bool in_place = tip_entry_is_in_place(files->log, &report->tip);
    return walk_from(in_place ? report->tip : audit_position_start(), files->log, key, report,
                     error);
}
