#include "audit/verify.h"

#include <inttypes.h>

#include "audit/folder.h"
#include "audit/segments.h"

/* Entries are retired at most once a second, so a verification seldom begins again. */
#define MAX_ATTEMPTS 5

typedef struct {
    AuditReader *reader;
    AuditKey *key;
    AuditReport *report;
    AuditStep *step;
    void *data;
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
        LineKind kind = audit_reader_next(walk->reader, &line, NULL);
        if (kind == LINE_END || kind == LINE_ERROR)
            return false;
        if (kind != LINE_SEGMENT && audit_entry_parse(line, &entry) && entry.sequence == sequence &&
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

/* Notes each new segment, and returns what follows it. */
static LineKind next_line(const Walk *walk, Reader *ret, GError **error)
{
    AuditPosition *end = &walk->report->end;
    LineKind kind;
    while ((kind = audit_reader_next(walk->reader, ret, error)) == LINE_SEGMENT) {
        uint64_t named = audit_reader_segment(walk->reader);
        end->first = named ? named : end->sequence + 1;
        end->offset = 0;
    }
    return kind;
}

static bool follows(const Walk *walk, Reader line, AuditEntry *ret)
{
    const AuditPosition *end = &walk->report->end;
    return audit_entry_parse(line, ret) && ret->sequence == end->sequence + 1 &&
           reader_equals(ret->fields[ENTRY_PREVIOUS], end->mac) &&
           audit_entry_is_authentic(ret, walk->key);
}

static bool take(const Walk *walk, Reader line, const AuditEntry *entry, GError **error)
{
    AuditPosition *end = &walk->report->end;
    if (end->offset == 0 && end->first != entry->sequence)
        return blame(walk->report, "reordered", entry->sequence,
                     "begins a segment that is named for another", error);
    end->sequence++;
    end->offset += line.left + 1;
    memcpy(end->mac, entry->fields[ENTRY_MAC].at, DIGEST_HEX_LENGTH);
    return !walk->step || walk->step(line, entry, walk->data, error);
}

static bool walk_to(const Walk *walk, uint64_t last, GError **error)
{
    AuditReport *report = walk->report;
    const AuditPosition *end = &report->end, *tip = &report->tip;
    while (end->sequence < last) {
        Reader line;
        AuditEntry entry;
        LineKind kind = next_line(walk, &line, error);
        if (kind == LINE_ERROR)
            return false;
        if (kind == LINE_END || kind == LINE_UNFINISHED) {
            g_autofree char *what = g_strdup_printf(
                "is missing: the log was truncated, and should end at %" PRIu64, tip->sequence);
            return blame(report, "truncated", end->sequence + 1, what, error);
        }
        if (!follows(walk, line, &entry))
            return diagnose(walk, line, error);
        if (!take(walk, line, &entry, error))
            return false;
    }
    if (last == tip->sequence &&
        (strcmp(end->mac, tip->mac) != 0 || end->offset != tip->offset || end->first != tip->first))
        return blame(report, "replaced", tip->sequence,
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
    if (audit_reader_segment(walk->reader) != 0)
        return false;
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
        AuditEntry entry;
        LineKind kind = next_line(walk, &line, error);
        if (kind == LINE_ERROR || kind == LINE_END)
            return kind == LINE_END;
        if (kind != LINE_WHOLE || !follows(walk, line, &entry)) {
            if (!is_unfinished_write(walk, kind, line))
                return diagnose(walk, line, error);
            walk->report->unfinished_size =
                audit_reader_end(walk->reader) - walk->report->end.offset;
            return true;
        }
        if (!take(walk, line, &entry, error))
            return false;
    }
}

bool audit_walk(const AuditView *view, const AuditPosition *from, uint64_t last, AuditStep *step,
                void *data, AuditReport *report, GError **error)
{
    *report =
        (AuditReport){ .retired = view->anchor.position.sequence, .tip = view->tip, .end = *from };
    g_strlcpy(report->log_id, view->key->log_id, sizeof report->log_id);
    g_strlcpy(report->key_id, view->key->id, sizeof report->key_id);

    g_autoptr(AuditReader) reader = audit_reader_new(view->folder, from);
    Walk walk = { reader, view->key, report, step, data };
    if (walk_to(&walk, MIN(last, view->tip.sequence), error) &&
        (last != AUDIT_WHOLE_LOG || walk_past_tip(&walk, error)))
        return true;
    if (!error || !error_is(*error, "audit.damaged") || !audit_view_is_stale(view))
        return audit_folder_advise(view->folder, error);
    g_clear_error(error);
    report->fault = NULL;
    return fail(error, "audit.busy", "entries were retired while they were read\nTry again.");
}

typedef struct {
    uint64_t size;
    Digest *digest;
    MerkleTree tree;
    int64_t oldest; /* the time of the first entry that is kept */
} Comparison;

static bool compare_entry(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    Comparison *comparison = data;
    if (comparison->oldest == 0 &&
        !audit_time_parse(entry->fields[ENTRY_TIME], &comparison->oldest))
        comparison->oldest = INT64_MAX;
    if (entry->sequence <= comparison->size)
        merkle_add(&comparison->tree, comparison->digest, merkle_leaf(comparison->digest, line));
    return true;
}

/* Whoever has the key can write an anchor. But the checkpoint vouches for the time of the oldest
 * entry that is left, and so for the age of all before it. */
static bool check_retirement(const AuditCheckpoint *checkpoint, int64_t oldest, AuditReport *report,
                             GError **error)
{
    if (report->retired < checkpoint->first)
        return true;
    bool is_vouched_for = report->retired < checkpoint->size;
    int64_t age_ms = g_get_real_time() / 1000 - oldest / 1000;
    if (is_vouched_for && checkpoint->retention_ms > 0 && age_ms >= checkpoint->retention_ms)
        return true;
    report->fault = "retired";
    report->faulty_entry = checkpoint->first;
    return fail(error, "audit.damaged",
                "entries %" PRIu64 " to %" PRIu64 " were retired since the checkpoint, %s\n"
                "If that was intended, verify against a later checkpoint.",
                checkpoint->first, report->retired,
                is_vouched_for ? "sooner than its retention allows"
                               : "and none that it covers is left");
}

static bool expose(AuditReport *report, const char *fault, uint64_t entry, const char *how,
                   GError **error)
{
    report->fault = fault;
    report->faulty_entry = entry;
    return fail(error, "audit.damaged",
                "the audit log is not the one that the checkpoint saw: %s\n"
                "If the checkpoint is from this host, treat the host as compromised, and compare "
                "the log with a forwarded copy or a backup.",
                how);
}

static bool walk_against(const AuditView *view, const AuditCheckpoint *checkpoint,
                         AuditReport *report, GError **error)
{
    g_autoptr(Digest) digest = digest_new();
    Comparison comparison = { checkpoint->size, digest, view->anchor.tree };
    if (!audit_walk(view, &view->anchor.position, AUDIT_WHOLE_LOG, compare_entry, &comparison,
                    report, error))
        return false;
    if (!g_str_equal(checkpoint->log_id, report->log_id))
        return expose(report, "replaced", 1, "it has another ID", error);
    if (report->end.sequence < checkpoint->size)
        return expose(report, "truncated", report->end.sequence + 1, "it has fewer entries", error);
    if (report->retired <= checkpoint->size &&
        !merkle_equal(merkle_root(&comparison.tree), checkpoint->root))
        return expose(report, "rewritten", checkpoint->size,
                      "entries that it covers were rewritten", error);
    return check_retirement(checkpoint, comparison.oldest, report, error);
}

static bool verify_once(const char *folder, const AuditCheckpoint *checkpoint, AuditReport *report,
                        GError **error)
{
    *report = (AuditReport){ 0 };
    g_autoptr(AuditView) view = audit_view_open(folder, error);
    if (!view)
        return false;
    return checkpoint ? walk_against(view, checkpoint, report, error)
                      : audit_walk(view, &view->anchor.position, AUDIT_WHOLE_LOG, NULL, NULL,
                                   report, error);
}

bool audit_verify_against(const char *folder, const AuditCheckpoint *checkpoint,
                          AuditReport *report, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) failure = NULL;
        if (verify_once(folder, checkpoint, report, &failure))
            return true;
        if (attempt == MAX_ATTEMPTS || !error_is(failure, "audit.busy")) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
}

bool audit_verify(const char *folder, AuditReport *report, GError **error)
{
    return audit_verify_against(folder, NULL, report, error);
}
