#include "sandbox/lifecycle/expiry.h"

#include "sandbox/lifecycle/power.h"
#include "sandbox/operations.h"

#define TTL_MAX_MS ((int64_t)3650 * 86400 * 1000)

bool expiry_read(const json_t *args, Record *record, GError **error)
{
    if (!json_is_integer(json_object_get(args, "ttl_ms")))
        return true;
    int64_t ttl = json_get_integer(args, "ttl_ms", 0);
    if (ttl < 0 || ttl > TTL_MAX_MS)
        return fail(error, "request.invalid",
                    "that time to live is out of range\nGive up to ten years, such as --ttl 1h.");
    record->expires = ttl ? g_get_real_time() + ttl * 1000 : 0;
    return true;
}

json_t *sandbox_renew(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "ttl_ms", FIELD_INTEGER, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    if (!sandbox)
        return NULL;
    g_autoptr(Record) record = record_copy(sandbox->record);
    if (!expiry_read(args, record, error) || !sandbox_update(sandbox, record, error))
        return NULL;
    engine_ring(engine);
    return sandbox_describe(sandbox);
}

static bool put_to_rest(HeldSandbox *sandbox, GError **error)
{
    habits_stay_down(sandbox);
    if (sandbox->instance && !power_suspend(sandbox, NULL) && !power_stop(sandbox, error))
        return false;
    g_autoptr(Record) record = record_copy(sandbox->record);
    record->expires = 0;
    return sandbox_update(sandbox, record, error);
}

bool expiry_enforce(HeldSandbox *sandbox, GError **error)
{
    if (!sandbox->record->expires || sandbox->record->expires > g_get_real_time())
        return true;
    Engine *engine = sandbox->engine;
    bool keep = record_has_sealed_checkpoint(sandbox->record) || power_has_unapplied_work(sandbox);
    const char *action = keep ? "sandbox.suspend" : "sandbox.remove";
    if (!engine_log(engine, action, sandbox->name, "intent", json_pack("{ss}", "reason", "ttl"),
                    error))
        return false;
    bool done = keep ? put_to_rest(sandbox, error) : power_remove(sandbox, error);
    engine_log(engine, action, sandbox->name, done ? "ok" : "failed",
               json_pack("{ss}", "reason", "ttl"), NULL);
    return done;
}
