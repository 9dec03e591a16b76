/* Finding, holding and storing one sandbox. */
#include "base/lock.h"
#include "base/text.h"
#include "govern/approval/pin.h"
#include "image/oci.h"
#include "sandbox/core/state.h"
#include "sandbox/output.h"

Sandbox *sandbox_new(Engine *engine, const char *name, Record *record, const json_t *network,
                     const json_t *ports, GError **error)
{
    g_autoptr(Sandbox) sandbox = g_atomic_rc_box_new0(Sandbox);
    sandbox->engine = engine;
    sandbox->name = g_strdup(name);
    sandbox->folder = g_build_filename(engine->home, "sandboxes", record->id, NULL);
    sandbox->record = record_ref(record);
    sandbox->main = main_new(record->profile, sandbox->folder, record->suspension != NULL);
    sandbox->network = network_new(network, name, engine->audit, error);
    const char *owner = json_get_string(record->profile, "owner");
    if (sandbox->network && owner)
        network_set_owner(sandbox->network, owner);
    sandbox->ports = sandbox->network ? ports_new(ports, error) : NULL;
    return sandbox->ports ? g_steal_pointer(&sandbox) : NULL;
}

Sandbox *sandbox_ref(Sandbox *sandbox)
{
    return g_atomic_rc_box_acquire(sandbox);
}

static void sandbox_clear(void *data)
{
    Sandbox *sandbox = data;
    g_clear_pointer(&sandbox->ports, ports_free);
    g_clear_pointer(&sandbox->network, network_free);
    main_free(sandbox->main);
    g_slist_free_full(sandbox->former_names, g_free);
    record_unref(sandbox->record);
    g_free(sandbox->name);
    g_free(sandbox->folder);
}

void sandbox_unref(Sandbox *sandbox)
{
    if (sandbox)
        g_atomic_rc_box_release_full(sandbox, sandbox_clear);
}

static bool fail_unknown(const char *name, GError **error)
{
    return fail(error, "sandbox.not_found",
                "there is no sandbox named '%.80s'\nRun `kosa8 ls` to see the sandboxes.", name);
}

Sandbox *sandbox_find(Engine *engine, const char *name, GError **error)
{
    LOCK_SCOPE(&engine->lock);
    if (engine->closing)
        return fail_null(error, "daemon.busy", "the daemon is stopping\nTry again in a moment.");
    Sandbox *sandbox = g_tree_lookup(engine->sandboxes, name);
    if (!sandbox || !sandbox_is_visible(sandbox)) {
        fail_unknown(name, error);
        return NULL;
    }
    g_autoptr(Record) record = sandbox_record(sandbox);
    return pin_check("sandbox", name, record->id, error) ? sandbox_ref(sandbox) : NULL;
}

const char *sandbox_name(const Sandbox *sandbox)
{
    return sandbox->name;
}

const char *sandbox_folder(const Sandbox *sandbox)
{
    return sandbox->folder;
}

Network *sandbox_network(const Sandbox *sandbox)
{
    return sandbox->network;
}

Ports *sandbox_ports_of(const Sandbox *sandbox)
{
    return sandbox->ports;
}

Record *sandbox_record(Sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return record_ref(sandbox->record);
}

bool sandbox_is_visible(Sandbox *sandbox)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    return profile_is_visible(record->profile);
}

json_t *sandbox_environment(Sandbox *sandbox)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    json_t *variables = oci_environment(json_object_get(record->profile, "image_config"));
    json_object_update_new(variables, network_environment(sandbox->network));
    json_object_update_new(variables, json_deep_copy(json_object_get(record->profile, "env")));
    return variables;
}

bool sandbox_has_workspace(const Sandbox *sandbox)
{
    g_autoptr(Record) record = sandbox_record((Sandbox *)sandbox);
    return json_get_bool(record->profile, "has_workspace") ||
           json_get_string(record->profile, "live");
}

bool sandbox_check_running(const HeldSandbox *sandbox, GError **error)
{
    SandboxState state = sandbox->record->state;
    return sandbox->instance ||
           fail(error, "sandbox.conflict", "sandbox %s is %s\nRun `kosa8 %s %s`.", sandbox->name,
                state_name(state), state == STATE_SUSPENDED ? "resume" : "start", sandbox->name);
}

Channel *sandbox_channel(Sandbox *sandbox, GError **error)
{
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, true);
    if (!held) {
        fail_unknown(sandbox->name, error);
        return NULL;
    }
    held->untouched = false;
    return sandbox_check_running(held, error) ? channel_ref(held->channel) : NULL;
}

json_t *sandbox_to_json(Sandbox *sandbox, const Record *record)
{
    json_t *object = record_to_json(record);
    json_object_set_new(object, "network", network_settings(sandbox->network));
    json_object_set_new(object, "ports", ports_describe(sandbox->ports));
    return object;
}

static bool store_locked(Sandbox *sandbox, const Record *record, GError **error)
{
    if (!sandbox->stored)
        return true;
    g_autoptr(json_t) object = sandbox_to_json(sandbox, record);
    return store_put(sandbox->engine->depot->store, SANDBOX_KIND, sandbox->name, object, error);
}

bool sandbox_save(Sandbox *sandbox, GError **error)
{
    LOCK_SCOPE(&sandbox->lock);
    return store_locked(sandbox, sandbox->record, error);
}

static void replace_record_locked(Sandbox *sandbox, Record *record)
{
    record_ref(record);
    record_unref(sandbox->record);
    sandbox->record = record;
}

bool sandbox_update(HeldSandbox *sandbox, Record *record, GError **error)
{
    LOCK_SCOPE(&sandbox->lock);
    if (!store_locked(sandbox, record, error))
        return false;
    replace_record_locked(sandbox, record);
    return true;
}

void sandbox_set_instance(HeldSandbox *sandbox, Instance *instance, const char *reason)
{
    Instance *old = sandbox->instance;
    sandbox->untouched = false;
    if (old)
        channel_close(machine_channel(old->machine), reason);
    if (instance)
        output_follow(machine_channel(instance->machine), sandbox->folder);
    else if (!sandbox->habits.dozing)
        ports_close(sandbox->ports);
    if (instance)
        sandbox->habits = (Habits){ 0 };
    if (old && !instance)
        roster_attach(sandbox, NULL, NULL);

    g_mutex_lock(&sandbox->lock);
    sandbox->instance = instance;
    sandbox->channel = instance ? machine_channel(instance->machine) : NULL;
    sandbox->pid = instance ? machine_pid(instance->machine) : 0;
    /* This needs no storing: a record that says "running" loads as stopped. */
    if (!instance && sandbox->record->state == STATE_RUNNING) {
        g_autoptr(Record) stopped = record_copy(sandbox->record);
        record_set_state(stopped, STATE_STOPPED, NULL);
        replace_record_locked(sandbox, stopped);
    }
    g_mutex_unlock(&sandbox->lock);
    instance_free(old);
    const GPtrArray *checkpoints = sandbox->record->checkpoints;
    for (unsigned i = 0; !instance && i < checkpoints->len; i++)
        spares_drop(sandbox->engine->spares,
                    ((Snapshot *)g_ptr_array_index(checkpoints, i))->manifest);
    engine_ring(sandbox->engine);
}

HeldSandbox *sandbox_hold_handle(Sandbox *sandbox, bool wait)
{
    if (wait)
        g_mutex_lock(&sandbox->operation);
    else if (!g_mutex_trylock(&sandbox->operation))
        return NULL;
    if (!sandbox->stored) {
        g_mutex_unlock(&sandbox->operation);
        return NULL;
    }
    if (sandbox->instance && instance_has_ended(sandbox->instance)) {
        g_autofree char *words = machine_last_words(sandbox->instance->machine);
        g_message("the machine of %s has ended. %s", sandbox->name, words);
        sandbox_set_instance(sandbox, NULL, "the machine has ended");
        engine_log(sandbox->engine, "sandbox.exit", sandbox->name, "ok", NULL, NULL);
    }
    return sandbox_ref(sandbox);
}

HeldSandbox *sandbox_hold(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    if (!sandbox)
        return NULL;
    HeldSandbox *held = sandbox_hold_handle(sandbox, true);
    if (!held)
        fail_unknown(name, error);
    return held;
}

HeldSandbox *sandbox_hold_for(Engine *engine, const char *name, const json_t *args,
                              const Field *fields, GError **error)
{
    return json_check_fields(args, fields, error) ? sandbox_hold(engine, name, error) : NULL;
}

void sandbox_release(HeldSandbox *sandbox)
{
    g_mutex_unlock(&sandbox->operation);
    sandbox_unref(sandbox);
}
