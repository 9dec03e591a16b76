#include "audit/keeper.h"

#include "audit/keeper/retention.h"
#include "audit/keeper/sink.h"
#include "audit/segments.h"
#include "audit/settings.h"
#include "audit/view.h"
#include "base/lock.h"

#define RETENTION_PERIOD_MS (60 * 60 * 1000)

struct AuditKeeper {
    Charge charge;
    GMutex lock;
    json_t *settings;
    char *source;
    GPtrArray *sinks; /* fixed while any thread runs */
    Chore *retention;
};

AuditKeeper *audit_keeper_new(AuditLog *log, const char *home)
{
    AuditKeeper *keeper = g_new0(AuditKeeper, 1);
    keeper->charge.log = log;
    keeper->charge.folder = g_build_filename(home, "audit", NULL);
    keeper->charge.notary = notary_new(home);
    g_mutex_init(&keeper->lock);
    keeper->settings = json_object();
    keeper->sinks = g_ptr_array_new_with_free_func((GDestroyNotify)sink_free);
    return keeper;
}

static void end_threads(AuditKeeper *keeper)
{
    g_clear_pointer(&keeper->retention, chore_free);
    for (unsigned i = 0; i < keeper->sinks->len; i++)
        sink_wind_down(keeper->sinks->pdata[i]);
    g_ptr_array_set_size(keeper->sinks, 0);
}

void audit_keeper_stop(AuditKeeper *keeper)
{
    LOCK_SCOPE(&keeper->lock);
    end_threads(keeper);
}

void audit_keeper_free(AuditKeeper *keeper)
{
    if (!keeper)
        return;
    audit_keeper_stop(keeper);
    g_ptr_array_unref(keeper->sinks);
    json_decref(keeper->settings);
    g_free(keeper->source);
    notary_free(keeper->charge.notary);
    g_free(keeper->charge.folder);
    g_mutex_clear(&keeper->lock);
    g_free(keeper);
}

static void keep_retiring(Chore *chore, void *data)
{
    const AuditKeeper *keeper = data;
    int64_t retention_ms = keeper->charge.retention_ms;
    do {
        uint64_t delivered = UINT64_MAX;
        for (unsigned i = 0; i < keeper->sinks->len; i++) {
            uint64_t own = sink_delivered(keeper->sinks->pdata[i]);
            delivered = MIN(delivered, own);
        }
        g_autoptr(GError) error = NULL;
        if (!retention_apply(keeper->charge.log, keeper->charge.folder, retention_ms, delivered,
                             g_get_real_time(), &error))
            g_message("no audit entry was retired: %s", error->message);
    } while (chore_wait(chore, -1, deadline_in(MIN(RETENTION_PERIOD_MS, retention_ms / 2))));
}

static bool start_threads(AuditKeeper *keeper, GError **error)
{
    const json_t *sinks = json_object_get(keeper->settings, "sinks");
    for (size_t i = 0; i < json_array_size(sinks); i++) {
        Sink *sink = sink_start(&keeper->charge, json_array_get(sinks, i), error);
        if (!sink)
            return false;
        g_ptr_array_add(keeper->sinks, sink);
    }
    if (keeper->charge.retention_ms == 0)
        return true;
    keeper->retention = chore_start("retention", keep_retiring, keeper, error);
    return keeper->retention != NULL;
}

/* A URL's path may hold a credential, so the log gets only names. */
static json_t *summary_of(const json_t *settings, const char *source)
{
    json_t *names = json_array(), *sink;
    size_t i;
    json_array_foreach (json_object_get(settings, "sinks"), i, sink)
        json_array_append_new(names, json_string(json_get_string(sink, "name")));
    return json_pack("{ss sI so}", "source", source, "retention_ms",
                     (json_int_t)audit_settings_retention_ms(settings), "sinks", names);
}

bool audit_keeper_configure(AuditKeeper *keeper, const json_t *settings, const char *source,
                            GError **error)
{
    g_autoptr(json_t) wanted = settings ? json_deep_copy(settings) : json_object();
    LOCK_SCOPE(&keeper->lock);
    bool is_same = json_equal(wanted, keeper->settings);
    if (!is_same && !audit_log_note(keeper->charge.log, "audit.configure", NULL, "ok",
                                    summary_of(wanted, source), error))
        return false;
    end_threads(keeper);
    json_decref(keeper->settings);
    keeper->settings = g_steal_pointer(&wanted);
    g_free(keeper->source);
    keeper->source = g_strdup(source);

    keeper->charge.retention_ms = audit_settings_retention_ms(settings);
    keeper->charge.checkpoint_ms = audit_settings_checkpoint_ms(settings);
    audit_log_set_segment_size(keeper->charge.log, audit_settings_segment_size(settings));
    return start_threads(keeper, error);
}

json_t *audit_keeper_checkpoint(AuditKeeper *keeper, GError **error)
{
    return notary_checkpoint(keeper->charge.notary, keeper->charge.retention_ms, error);
}

json_t *audit_keeper_status(AuditKeeper *keeper, GError **error)
{
    LOCK_SCOPE(&keeper->lock);
    g_autoptr(json_t) sinks = json_array();
    for (unsigned i = 0; i < keeper->sinks->len; i++)
        json_array_append_new(sinks, sink_describe(keeper->sinks->pdata[i]));
    g_autoptr(AuditView) view = audit_view_open(keeper->charge.folder, error);
    g_autoptr(GArray) closed = view ? audit_segments_list(view->folder, error) : NULL;
    if (!closed)
        return NULL;
    return json_pack(
        "{ss sI sI sI sI sI ss? sO}", "log", view->key->log_id, "entries",
        (json_int_t)view->tip.sequence, "retired", (json_int_t)view->anchor.position.sequence,
        "segments", (json_int_t)closed->len + 1, "segment_size",
        (json_int_t)audit_settings_segment_size(keeper->settings), "retention_ms",
        (json_int_t)keeper->charge.retention_ms, "source", keeper->source, "sinks", sinks);
}
