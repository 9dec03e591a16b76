/* Another name for a sandbox. Its guest keeps the host name that it has until the next wake. */
#include "base/lock.h"
#include "base/text.h"
#include "sandbox/core/state.h"
#include "sandbox/events.h"
#include "sandbox/main/main.h"

#define MAX_RENAMES 1000

static bool move_record(HeldSandbox *sandbox, const char *name, GError **error)
{
    Engine *engine = sandbox->engine;
    LOCK_SCOPE(&engine->lock);
    LOCK_SCOPE(&sandbox->lock);
    if (g_tree_lookup(engine->sandboxes, name) || g_hash_table_contains(engine->reserved, name))
        return fail(error, "sandbox.exists", "the name %s is taken\nChoose another.", name);
    g_autoptr(json_t) records =
        json_pack("{sn so}", sandbox->name, name, sandbox_to_json(sandbox, sandbox->record));
    if (!store_put_all(engine->depot->store, SANDBOX_KIND, records, error))
        return false;
    g_tree_steal(engine->sandboxes, sandbox->name);
    sandbox->former_names = g_slist_prepend(sandbox->former_names, sandbox->name);
    g_atomic_pointer_set(&sandbox->name, g_strdup(name));
    g_tree_insert(engine->sandboxes, sandbox->name, sandbox);
    return true;
}

json_t *sandbox_rename(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "to", FIELD_STRING, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    const char *to = json_get_string(args, "to");
    if (!sandbox || !text_check_name("sandbox name", to, error))
        return NULL;
    if (g_slist_length(sandbox->former_names) >= MAX_RENAMES)
        return fail_null(error, "sandbox.busy",
                         "%s has been renamed %d times\nRestart the daemon to go on.", name,
                         MAX_RENAMES);
    if (!move_record(sandbox, to, error))
        return NULL;
    network_rename(sandbox->network, to);
    roster_note_name(sandbox);
    events_publish(sandbox, "rename", json_pack("{ss}", "former_name", name));
    return sandbox_describe(sandbox);
}
