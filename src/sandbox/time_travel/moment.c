#include "sandbox/time_travel/moment.h"

#include <unistd.h>

#include "sandbox/core/at_rest.h"
#include "sandbox/core/classification.h"
#include "sandbox/images/settings.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/rules.h"
#include "sandbox/workspace/baseline.h"

Snapshot *moment_take(HeldSandbox *sandbox, Record *record, Capture *capture, GError **error)
{
    Engine *engine = sandbox->engine;
    if (!at_rest_settle(engine, record->profile, capture->encrypt, error))
        return NULL;
    LayerStore *layers = at_rest_depot(engine, record->profile)->layers;

    g_autoptr(Snapshot) snapshot = snapshot_new();
    snapshot->sandbox = g_strdup(sandbox->name);
    snapshot->created = g_get_real_time();
    snapshot->profile = json_deep_copy(record->profile);

    g_autofree char *baseline = g_build_filename(sandbox->folder, WORKSPACE_BASELINE_FILE, NULL);
    if (access(baseline, F_OK) == 0 &&
        !(snapshot->baseline = layer_from_file(layers, baseline, error)))
        return NULL;
    snapshot->manifest = record->suspension ? manifest_ref(record->suspension)
                                            : power_capture(sandbox, record, capture, error);
    return snapshot->manifest && at_rest_catch_up(sandbox, record, snapshot->manifest, error)
               ? g_steal_pointer(&snapshot)
               : NULL;
}

bool moment_keep(HeldSandbox *sandbox, Record *record, GError **error)
{
    if (!sandbox_update(sandbox, record, error))
        return false;
    at_rest_tidy_disk(sandbox->engine, record);
    return true;
}

Snapshot *moment_take_whole(HeldSandbox *sandbox, Capture capture, GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    g_autoptr(Snapshot) snapshot = moment_take(sandbox, record, &capture, error);
    if (!snapshot || !moment_keep(sandbox, record, error))
        return NULL;
    snapshot->network = network_settings(sandbox->network);
    rules_note_ancestor(snapshot->profile, record->id);
    profile_mark_owner(snapshot->profile);
    return g_steal_pointer(&snapshot);
}

/* The sandbox keeps its own settings. These are the ones that describe what is on its disk. */
static void inherit_labels(Engine *engine, json_t *profile, const json_t *from)
{
    const char *level = classification_higher(engine, json_get_string(profile, "classification"),
                                              json_get_string(from, "classification"));
    if (level)
        json_object_set_new(profile, "classification", json_string(level));
    if (at_rest_encrypts(from))
        json_object_set_new(profile, "encrypted", json_true());
    json_object_set_new(profile, "image", json_deep_copy(json_object_get(from, "image")));
    if (json_get_string(from, "kit")) {
        json_object_set_new(profile, "kit", json_string(json_get_string(from, "kit")));
        json_object_set_new(profile, "kit_signer",
                            json_pack("s?", json_get_string(from, "kit_signer")));
    }
    settings_inherit(profile, from);
    json_object_set_new(profile, "has_workspace",
                        json_boolean(json_get_bool(from, "has_workspace")));
}

/* The new machine must never have them, and the old one must get them back if it stays. */
static bool power_on_without_secrets(HeldSandbox *sandbox, Record *record, const PowerOn *how,
                                     GError **error)
{
    g_autoptr(json_t) settings = network_settings(sandbox->network);
    g_autoptr(Network) keeper = network_new(settings, sandbox->name, sandbox->engine->audit, error);
    if (!keeper)
        return false;
    network_copy_secrets(keeper, sandbox->network);
    network_drop_secrets(sandbox->network);
    if (power_on(sandbox, record, how, error))
        return true;
    network_copy_secrets(sandbox->network, keeper);
    return false;
}

json_t *moment_return_to(HeldSandbox *sandbox, const Snapshot *snapshot, const json_t *args,
                         bool drop_secrets, GError **error)
{
    if (json_get_bool(args, "protect_work") && power_has_unapplied_work(sandbox))
        return fail_null(error, "workspace.conflict",
                         "sandbox %s has work that was not applied\nRun `kosa8 diff %s` to see it, "
                         "or add -y to go back anyway.",
                         sandbox->name, sandbox->name);
    if (json_get_string(sandbox->record->profile, "live") || binds_any(sandbox->record->profile))
        return fail_null(error, "share.conflict",
                         "sandbox %s shares a host folder live, and cannot be restored\nRun `kosa8 "
                         "create NAME --from %s`.",
                         sandbox->name, snapshot->name);
    if (!snapshot_check_seal(snapshot, sandbox->engine->home, error))
        return NULL;
    g_autoptr(Record) record = record_copy(sandbox->record);
    inherit_labels(sandbox->engine, record->profile, snapshot->profile);
    PowerOn how = { .saved = snapshot->manifest,
                    .disk_only = json_get_bool(args, "disk_only"),

                    .snapshot = snapshot,
                    .reason = "the sandbox was rewound" };
    if (!(drop_secrets ? power_on_without_secrets : power_on)(sandbox, record, &how, error))
        return NULL;
    json_t *result = sandbox_describe(sandbox);
    const json_t *network = json_object_get(result, "network");
    if (drop_secrets && json_array_size(json_object_get(network, "dropped_secrets")))
        add_notice(
            result,
            "Its secrets were dropped. Give one back with `kosa8 sandbox secret %s set NAME`.",
            sandbox->name);
    return result;
}
