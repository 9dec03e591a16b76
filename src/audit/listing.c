#include "audit/listing.h"

#include "audit/folder.h"

typedef struct {
    const AuditQuery *query;
    const AuditListener *listener;
} Following;

static bool show_if_matching(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    const Following *following = data;
    return !audit_query_matches(following->query, entry) ||
           following->listener->visit(line, following->listener->data, error);
}

static bool follow(const char *folder, AuditPosition at, Following *following, GError **error)
{
    while (following->listener->idle(following->listener->data)) {
        g_autoptr(AuditView) view = audit_view_open(folder, error);
        if (!view)
            return false;
        AuditPosition from = audit_view_resume(view, &at);
        AuditReport report;
        if (!audit_walk(view, &from, view->tip.sequence, show_if_matching, following, &report,
                        error))
            return false;
        at = report.end;
    }
    return true;
}

static bool list_and_follow(const char *folder, const AuditQuery *query,
                            const AuditListener *listener, GError **error)
{
    while (audit_folder_is_unused(folder))
        if (!listener->idle(listener->data))
            return true;
    g_autoptr(AuditView) view = audit_view_open(folder, error);
    AuditReport report;
    return view &&
           audit_query(folder, query, view->tip.sequence, listener->visit, listener->data, error) &&
           audit_verify(folder, &report, error) &&
           follow(folder, view->tip, &(Following){ query, listener }, error);
}

static bool read_time(const json_t *args, const char *key, char **ret, GError **error)
{
    const char *text = json_get_string(args, key);
    *ret = text ? audit_query_time(key, text, error) : NULL;
    return !text || *ret;
}

static bool check_status(const char *status, GError **error)
{
    static const char *const known[] = { "intent", "ok", "failed", "denied", NULL };
    return !status || g_strv_contains(known, status) ||
           fail(error, "status.invalid", "'%s' is no status\nUse intent, ok, failed or denied.",
                status);
}

bool audit_list(const char *folder, const json_t *args, const AuditListener *listener,
                GError **error)
{
    static const Field fields[] = {
        { "sandbox", FIELD_STRING }, { "action", FIELD_STRING },  { "actor", FIELD_STRING },
        { "status", FIELD_STRING },  { "since", FIELD_STRING },   { "until", FIELD_STRING },
        { "last", FIELD_INTEGER },   { "follow", FIELD_BOOLEAN }, { 0 },
    };
    g_autofree char *since = NULL, *until = NULL;
    if (!json_check_fields(args, fields, error) || !read_time(args, "since", &since, error) ||
        !read_time(args, "until", &until, error) ||
        !check_status(json_get_string(args, "status"), error))
        return false;
    int64_t last = json_get_integer(args, "last", -1);
    AuditQuery query = { .sandbox = json_get_string(args, "sandbox"),
                         .action = json_get_string(args, "action"),
                         .last = last < 0 ? UINT64_MAX : (uint64_t)last,
                         .actor = json_get_string(args, "actor"),
                         .status = json_get_string(args, "status"),
                         .since = since,
                         .until = until,
                         .admits = listener->admits,
                         .context = listener->data };
    if (json_get_bool(args, "follow"))
        return list_and_follow(folder, &query, listener, error);

    AuditReport report;
    return audit_folder_is_unused(folder) ||
           (audit_query(folder, &query, UINT64_MAX, listener->visit, listener->data, error) &&
            audit_verify(folder, &report, error));
}

static json_t *describe_failure(const AuditReport *report, const GError *error)
{
    g_autofree char *cause = error_cause(error);
    json_t *entry = report->fault ? json_integer((json_int_t)report->faulty_entry) : NULL;
    return json_pack("{sb ss? so? s{ss ss ss?}}", "ok", false, "fault", report->fault, "entry",
                     entry, "error", "code", error_code(error), "message", cause, "fix",
                     error_fix(error));
}

json_t *audit_verdict(const char *folder, const AuditCheckpoint *checkpoint)
{
    AuditReport report;
    g_autoptr(GError) failure = NULL;
    if (!audit_verify_against(folder, checkpoint, &report, &failure))
        return describe_failure(&report, failure);
    json_t *against = checkpoint ? json_pack("{sI ss ss}", "size", (json_int_t)checkpoint->size,
                                             "time", checkpoint->time, "signer", checkpoint->signer)
                                 : NULL;
    return json_pack("{sb ss ss sI sI ss sI sI so*}", "ok", true, "log", report.log_id, "key",
                     report.key_id, "entries", (json_int_t)report.end.sequence, "retired",
                     (json_int_t)report.retired, "mac", report.end.mac, "tip",
                     (json_int_t)report.tip.sequence, "unfinished_bytes",
                     (json_int_t)report.unfinished_size, "against", against);
}
