#include "sandbox/audit.h"

#include "audit/keeper.h"
#include "audit/listing.h"
#include "audit/settings.h"
#include "base/lock.h"
#include "sandbox/core/state.h"

static const Field no_fields[] = { { 0 } };

bool engine_configure_audit(Engine *engine, GError **error)
{
    /* Or a reload could put the file's settings back after a policy has replaced them. */
    static GMutex lock;
    LOCK_SCOPE(&lock);
    if (!engine->keeper)
        engine->keeper = audit_keeper_new(engine->audit, engine->home);
    g_autoptr(Policy) policy = engine_policy(engine);
    if (policy->installed)
        return audit_keeper_configure(engine->keeper, policy->audit, "policy", error);
    g_autofree char *path = g_build_filename(engine->home, AUDIT_SETTINGS_FILE, NULL);
    g_autoptr(json_t) settings = audit_settings_load(path, error);
    return settings && audit_keeper_configure(
                           engine->keeper, settings,
                           json_object_size(settings) ? AUDIT_SETTINGS_FILE : "default", error);
}

void engine_flush_audit(Engine *engine)
{
    audit_keeper_stop(engine->keeper);
}

char *engine_audit_folder(const Engine *engine)
{
    return g_build_filename(engine->home, "audit", NULL);
}

json_t *engine_audit_status(Engine *engine, const char *name, const json_t *args, GError **error)
{
    json_t *status = json_check_fields(args, no_fields, error)
                         ? audit_keeper_status(engine->keeper, error)
                         : NULL;
    g_autofree char *path = g_build_filename(engine->home, AUDIT_SETTINGS_FILE, NULL);
    if (g_strcmp0(json_get_string(status, "source"), "policy") == 0 &&
        g_file_test(path, G_FILE_TEST_EXISTS))
        add_notice(status, AUDIT_SETTINGS_FILE " is ignored, since a policy is installed");
    return status;
}

json_t *engine_audit_reload(Engine *engine, const char *name, const json_t *args, GError **error)
{
    if (!json_check_fields(args, no_fields, error) || !engine_configure_audit(engine, error))
        return NULL;
    return engine_audit_status(engine, name, args, error);
}

json_t *engine_audit_checkpoint(Engine *engine, const char *name, const json_t *args,
                                GError **error)
{
    return json_check_fields(args, no_fields, error)
               ? audit_keeper_checkpoint(engine->keeper, error)
               : NULL;
}

json_t *engine_audit_verify(Engine *engine, const char *name, const json_t *args, GError **error)
{
    if (!json_check_fields(args, (const Field[]){ { "against", FIELD_STRING }, { 0 } }, error))
        return NULL;
    const char *text = json_get_string(args, "against");
    g_autoptr(json_t) against = text ? json_parse(text, strlen(text), NULL) : NULL;
    AuditCheckpoint checkpoint;
    if (text && !audit_checkpoint_parse(against, NULL, &checkpoint, error))
        return NULL;
    g_autofree char *folder = engine_audit_folder(engine);
    return audit_verdict(folder, text ? &checkpoint : NULL);
}
