#include "audit/query.h"

#include "audit/entry.h"
#include "audit/folder.h"
#include "audit/lines.h"
#include "base/fd.h"

static json_t *parse_json(Reader text)
{
    return json_loadb((const char *)text.at, text.left, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
                      NULL);
}

static bool has_action(const AuditEntry *entry, const char *wanted)
{
    Reader action = entry->fields[ENTRY_ACTION];
    return reader_literal(&action, wanted) && (action.left == 0 || reader_literal(&action, "."));
}

static bool concerns_sandbox(const AuditEntry *entry, const char *name)
{
    Reader spelled = entry->fields[ENTRY_REFS];
    if (reader_equals(entry->fields[ENTRY_TARGET], name))
        return true;
    if (!memmem(spelled.at, spelled.left, name, strlen(name))) /* Parsing is the slow part. */
        return false;
    g_autoptr(json_t) refs = parse_json(spelled);
    return g_strcmp0(json_get_string(refs, "sandbox"), name) == 0;
}

static bool matches(Reader line, const AuditQuery *query)
{
    AuditEntry entry;
    return audit_entry_parse(line, &entry) &&
           (!query->action || has_action(&entry, query->action)) &&
           (!query->sandbox || concerns_sandbox(&entry, query->sandbox));
}

static void deliver_all(GQueue *held, AuditVisitor *visit, void *data)
{
    while (held->length > 0) {
        g_autofree char *line = g_queue_pop_head(held);
        g_autoptr(json_t) entry = parse_json(reader_of(line, strlen(line)));
        if (entry)
            visit(line, entry, data);
    }
}

bool audit_query(const char *folder, const AuditQuery *query, AuditVisitor *visit, void *data,
                 GError **error)
{
    auto_fd fd = audit_folder_open_entries(folder, error);
    g_autoptr(AuditLines) lines = fd < 0 ? NULL : audit_lines_new(fd, 0, error);
    if (!lines)
        return audit_folder_advise(folder, error);

    GQueue held = G_QUEUE_INIT;
    LineKind kind;
    Reader line;
    while ((kind = audit_lines_next(lines, &line, error)) != LINE_END && kind != LINE_ERROR) {
        if (kind != LINE_WHOLE || !matches(line, query))
            continue;
        g_queue_push_tail(&held, g_strndup((const char *)line.at, line.left));
        if (query->last == UINT64_MAX)
            deliver_all(&held, visit, data);
        else if (held.length > query->last)
            g_free(g_queue_pop_head(&held));
    }
    deliver_all(&held, visit, data);
    return kind == LINE_END;
}
