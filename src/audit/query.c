#include "audit/query.h"

#include "audit/folder.h"
#include "audit/segments.h"
#include "base/text.h"

/* The end of the year 9999. Times are compared as text, where a fifth digit would sort first. */
#define LAST_TIME INT64_C(253402300799999999)

char *audit_query_time(const char *what, const char *text, GError **error)
{
    int64_t now = g_get_real_time(), time, ago_ms;
    g_autofree char *midnight = g_strconcat(text, "T00:00:00Z", NULL);
    if (text_parse_duration(what, text, &ago_ms, NULL))
        time = now - MIN(ago_ms, now / 1000) * 1000;
    else if (!audit_time_parse(reader_of(text, strlen(text)), &time) &&
             !audit_time_parse(reader_of(midnight, strlen(midnight)), &time))
        return fail_null(error, "time.invalid",
                         "%s cannot be '%s'\nWrite a time such as 2026-01-31T09:30:00Z, a date "
                         "such as 2026-01-31, or how long ago, such as 2h.",
                         what, text);
    return audit_time_format(CLAMP(time, 0, LAST_TIME));
}

static bool has_action(const AuditEntry *entry, const char *wanted)
{
    Reader action = entry->fields[ENTRY_ACTION];
    return reader_literal(&action, wanted) && (action.left == 0 || reader_literal(&action, "."));
}

static bool has_actor(const AuditEntry *entry, const char *wanted)
{
    g_autoptr(json_t) kind = audit_entry_value(entry, ENTRY_ACTOR_KIND);
    g_autoptr(json_t) name = audit_entry_value(entry, ENTRY_ACTOR);
    if (!kind || !name)
        return false;
    g_autofree char *both =
        g_strconcat(json_string_value(kind), ":", json_string_value(name), NULL);
    const char *spellings[] = { json_string_value(kind), json_string_value(name), both, NULL };
    return g_strv_contains(spellings, wanted);
}

static bool concerns_sandbox(const AuditEntry *entry, const char *name)
{
    Reader spelled = entry->fields[ENTRY_REFS];
    if (reader_equals(entry->fields[ENTRY_TARGET], name))
        return true;
    if (!memmem(spelled.at, spelled.left, name, strlen(name))) /* Parsing is the slow part. */
        return false;
    g_autoptr(json_t) refs = audit_entry_value(entry, ENTRY_REFS);
    return g_strcmp0(json_get_string(refs, "sandbox"), name) == 0;
}

static bool is_before(const AuditEntry *entry, const char *time)
{
    Reader own = entry->fields[ENTRY_TIME];
    return memcmp(own.at, time, MIN(own.left, strlen(time))) < 0;
}

bool audit_query_matches(const AuditQuery *query, const AuditEntry *entry)
{
    return (!query->since || !is_before(entry, query->since)) &&
           (!query->until || is_before(entry, query->until)) &&
           (!query->status || reader_equals(entry->fields[ENTRY_STATUS], query->status)) &&
           (!query->action || has_action(entry, query->action)) &&
           (!query->sandbox || concerns_sandbox(entry, query->sandbox)) &&
           (!query->actor || has_actor(entry, query->actor)) &&
           (!query->admits || query->admits(entry, query->context));
}

static bool deliver_all(GQueue *held, AuditVisitor *visit, void *data, GError **error)
{
    bool going = true;
    while (held->length > 0) {
        g_autofree char *line = g_queue_pop_head(held);
        going = going && visit(reader_of(line, strlen(line)), data, error);
    }
    return going;
}

bool audit_query(const char *folder, const AuditQuery *query, uint64_t end, AuditVisitor *visit,
                 void *data, GError **error)
{
    AuditPosition start = audit_position_start();
    g_autoptr(AuditReader) reader = audit_reader_new(folder, &start);
    GQueue held = G_QUEUE_INIT;
    LineKind kind;
    Reader line;
    while ((kind = audit_reader_next(reader, &line, error)) != LINE_END && kind != LINE_ERROR) {
        AuditEntry entry;
        if (kind != LINE_WHOLE || !audit_entry_parse(line, &entry) || entry.sequence > end ||
            !audit_query_matches(query, &entry))
            continue;
        if (query->last == UINT64_MAX) {
            if (!visit(line, data, error))
                return false;
            continue;
        }
        g_queue_push_tail(&held, g_strndup((const char *)line.at, line.left));
        if (held.length > query->last)
            g_free(g_queue_pop_head(&held));
    }
    if (kind == LINE_END)
        return deliver_all(&held, visit, data, error);
    g_queue_clear_full(&held, g_free);
    return audit_folder_advise(folder, error);
}
