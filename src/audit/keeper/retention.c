#include "audit/keeper/retention.h"

#include "audit/range.h"
#include "audit/segments.h"
#include "base/file.h"

#define MAX_SEGMENT_AGE_MS (24 * 60 * 60 * 1000)

/* Of the segment's first entry; -1 unless that is authentic. */
static int64_t age_ms_of(const AuditView *view, uint64_t first, int64_t now)
{
    g_autoptr(AuditReader) reader =
        audit_reader_new(view->folder, &(AuditPosition){ .first = first });
    Reader line;
    AuditEntry entry;
    int64_t time;
    LineKind start = audit_reader_next(reader, &line, NULL);
    if (start != LINE_SEGMENT || audit_reader_next(reader, &line, NULL) != LINE_WHOLE ||
        !audit_entry_parse(line, &entry) || entry.sequence != first ||
        !audit_entry_is_authentic(&entry, view->key) ||
        !audit_time_parse(entry.fields[ENTRY_TIME], &time))
        return -1;
    return (now - time) / 1000;
}

/* `firsts` holds the first entry of each segment. */
static uint64_t last_to_retire(const AuditView *view, const GArray *firsts, int64_t retention_ms,
                               uint64_t delivered, int64_t now)
{
    uint64_t last = view->anchor.position.sequence;
    for (unsigned i = 0; i < firsts->len; i++) {
        uint64_t first = g_array_index(firsts, uint64_t, i);
        if (first - 1 <= last)
            continue;
        if (first > view->tip.first || first - 1 > delivered ||
            age_ms_of(view, first, now) < retention_ms)
            break;
        last = first - 1;
    }
    return last;
}

/* A crash may have left some from before, too. */
static bool remove_segments(const char *folder, uint64_t last, GError **error)
{
    g_autoptr(GArray) firsts = audit_segments_list(folder, error);
    if (!firsts)
        return false;
    for (unsigned i = 0; i < firsts->len && g_array_index(firsts, uint64_t, i) <= last; i++) {
        g_autofree char *name = audit_segment_name(g_array_index(firsts, uint64_t, i));
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!path_remove(path, error))
            return false;
    }
    return true;
}

static bool retire(AuditLog *log, const AuditView *view, uint64_t last, int64_t retention_ms,
                   GError **error)
{
    AuditAnchor anchor = view->anchor;
    if (!audit_range_advance(view, &anchor, last, NULL, NULL, error))
        return false;
    g_autoptr(json_t) detail =
        json_pack("{sI sI sI}", "first", (json_int_t)view->anchor.position.sequence + 1, "last",
                  (json_int_t)last, "retention_ms", (json_int_t)retention_ms);
    return audit_log_note(log, "audit.retire", NULL, "intent", json_incref(detail), error) &&
           audit_anchor_write(view->folder, ANCHOR_RETENTION, view->key, &anchor, error) &&
           remove_segments(view->folder, last, error) &&
           audit_log_note(log, "audit.retire", NULL, "ok", json_incref(detail), error);
}

bool retention_apply(AuditLog *log, const char *folder, int64_t retention_ms, uint64_t delivered,
                     int64_t now, GError **error)
{
    g_autoptr(AuditView) view = audit_view_open(folder, error);
    if (!view)
        return false;
    if (age_ms_of(view, view->tip.first, now) >= MIN(retention_ms, MAX_SEGMENT_AGE_MS)) {
        audit_log_end_segment(log);
        if (!audit_log_note(log, "audit.rotate", NULL, "ok", NULL, error))
            return false;
    }
    g_autoptr(GArray) firsts = audit_segments_list(folder, error);
    if (!firsts)
        return false;
    g_array_append_val(firsts, view->tip.first);
    uint64_t last = last_to_retire(view, firsts, retention_ms, delivered, now);
    return last > view->anchor.position.sequence ? retire(log, view, last, retention_ms, error)
                                                 : remove_segments(folder, last, error);
}
