/* What the API says about sandboxes, without changing any. */
#include <unistd.h>

#include "base/lock.h"
#include "base/offline.h"
#include "base/text.h"
#include "http/api.h"
#include "http/shared_socket.h"
#include "http/tls_socket.h"
#include "sandbox/core/state.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/operations.h"
#include "sandbox/rules.h"

void add_notice(json_t *result, const char *format, ...)
{
    if (!json_object_get(result, "notices"))
        json_object_set_new(result, "notices", json_array());
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_object_get(result, "notices"), json_vsprintf(format, arguments));
    va_end(arguments);
}

json_t *sandbox_describe(Sandbox *sandbox)
{
    g_mutex_lock(&sandbox->lock);
    g_autoptr(Record) record = record_ref(sandbox->record);
    pid_t pid = sandbox->pid;
    g_mutex_unlock(&sandbox->lock);

    const Hypervisor *hypervisor = g_atomic_pointer_get(&sandbox->engine->hypervisor);
    g_autofree char *created = text_format_time(record->created);
    g_autofree char *expires = record->expires ? text_format_time(record->expires) : NULL;
    json_t *description = json_pack(
        "{ss ss ss ss ss? ss? ss? so? si so so}", "name", sandbox->name, "id", record->id, "state",
        state_name(record->state), "created", created, "expires", expires, "parent", record->parent,
        "accelerator", pid ? hypervisor_accelerator(hypervisor) : NULL, "pid",
        pid ? json_integer(pid) : NULL, "checkpoints", (int)record->checkpoints->len, "network",
        network_describe(sandbox->network), "ports", ports_describe(sandbox->ports));
    json_object_update_new(description, shape_to_json(&record->shape));
    json_object_set_new(description, "rules",
                        rules_describe(json_object_get(record->profile, "rules")));
    json_object_set_new(description, "networks",
                        roster_memberships(sandbox->engine->roster, record->id));
    json_object_set_new(description, "mounts", mounts_describe(record));
    json_object_set_new(description, "main", main_describe(sandbox));
    habits_describe(sandbox, description);

    static const char *const shown[] = { "image",    "env",          "lineage",        "workspace",
                                         "live",     "kit",          "classification", "owner",
                                         "image_id", "image_config", "labels" };
    json_object_set_new(description, "encrypted",
                        json_boolean(json_get_bool(record->profile, "encrypted")));

    json_object_set_new(description, "remote_workspace",
                        json_boolean(json_get_bool(record->profile, "remote_workspace")));

    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++) {
        json_t *value = json_deep_copy(json_object_get(record->profile, shown[i]));
        json_object_set_new(description, shown[i], value ? value : json_null());
    }
    return description;
}

json_t *sandbox_inspect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    return sandbox ? sandbox_describe(sandbox) : NULL;
}

json_t *sandbox_list(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(GPtrArray) sandboxes = engine_visible_sandboxes(engine);
    json_t *list = json_array();
    for (unsigned i = 0; i < sandboxes->len; i++)
        json_array_append_new(list, sandbox_describe(g_ptr_array_index(sandboxes, i)));
    return json_pack("{so}", "sandboxes", list);
}

json_t *sandbox_console(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(HeldSandbox) sandbox = sandbox_hold(engine, name, error);
    if (!sandbox || !sandbox_check_running(sandbox, error))
        return NULL;
    g_autofree char *text = machine_console(sandbox->instance->machine);
    return json_pack("{ss}", "text", text);
}

json_t *engine_status(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(GPtrArray) sandboxes = engine_visible_sandboxes(engine);
    int running = 0;
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(g_ptr_array_index(sandboxes, i));
        running += record->state == STATE_RUNNING;
    }
    const Hypervisor *hypervisor = g_atomic_pointer_get(&engine->hypervisor);
    return json_pack(
        "{ss si ss? ss? si si si si si ss? sb ss? ss?}", "version", KOSA8_VERSION, "pid", getpid(),
        "accelerator", hypervisor ? hypervisor_accelerator(hypervisor) : NULL, "qemu",
        hypervisor ? hypervisor->version : NULL, "sandboxes", (int)sandboxes->len, "running",
        running, "spares", (int)spares_ready(engine->spares, SPARES_FOR_CREATE), "rewind_spares",
        (int)spares_ready(engine->spares, SPARE_FOR_REWIND), "spares_wanted",
        (int)spares_wanted(engine->spares), "allow_mount", g_getenv(API_ALLOW_MOUNT_VARIABLE),
        "offline", offline_is_on(), "listen_tls", g_getenv(TLS_LISTEN_VARIABLE), "listen_unix",
        g_getenv(SHARED_LISTEN_VARIABLE));
}
