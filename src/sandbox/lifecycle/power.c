#include "sandbox/lifecycle/power.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "base/lock.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/core/conformity.h"
#include "sandbox/core/wipe.h"
#include "sandbox/lifecycle/live.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/mounts/volumes.h"
#include "sandbox/rules.h"
#include "sandbox/workspace/baseline.h"

#define STATUS_TIMEOUT_MS 60000

static Instance *restore_machine(HeldSandbox *sandbox, RestoreOptions *options, GError **error)
{
    Engine *engine = sandbox->engine;
    const char *live = json_get_string(sandbox->record->profile, "live");
    g_autofree char *real = NULL;
    bool binds = binds_any(sandbox->record->profile);
    auto_fd share = live    ? live_open(live, engine->home, &real, error)
                    : binds ? binds_gather(engine, sandbox->record->profile, error)
                            : -1;
    if (((live || binds) && share < 0) || (live && !live_check_unmoved(live, real, error)))
        return NULL;
    g_autofree char *opened = share >= 0 ? g_strdup_printf("/proc/self/fd/%d", share) : NULL;
    options->share = opened;
    bool replacing = sandbox->instance && sandbox->instance->memory >= options->saved->shape.memory;
    Instance *instance = instance_start(engine->admission, options, replacing, error);
    if (instance)
        instance->share_fd = fd_steal(&share);
    return instance;
}

/* Notes in `record` the disk that the machine uses, also after a failure. */
static Instance *start_machine(HeldSandbox *sandbox, Record *record, const PowerOn *how,
                               GError **error)
{
    Engine *engine = sandbox->engine;
    const Hypervisor *hypervisor = engine_hypervisor(engine, error);
    if (!hypervisor)
        return NULL;
    Manifest *saved = how->saved;
    bool whole = saved && !how->disk_only;
    /* A spare goes on reading its layers, so they must still be good. */
    if (whole &&
        (!hypervisor_can_restore(hypervisor, saved, error) || !manifest_verify(saved, error)))
        return NULL;
    if (how->is_template)
        spares_expect(engine->spares, SPARES_FOR_CREATE, hypervisor, saved);
    bool shares = json_get_string(record->profile, "live") || binds_any(record->profile);
    Instance *spare = whole && !shares ? spares_take(engine->spares, saved) : NULL;
    if (saved) {
        g_autoptr(Disk) disk =
            spare ? disk_ref(machine_disk(spare->machine)) : disk_new(engine->depot, saved->disk);
        record_set_machine(record, &saved->shape, saved->image, disk);
    }
    if (spare)
        return spare;

    g_autoptr(Manifest) source =
        whole ? manifest_ref(saved)
              : templates_booted(engine->templates, hypervisor, &record->shape, error);
    RestoreOptions options = { hypervisor, source, record->image, record->disk,
                               .many = how->many || how->is_template };
    return source ? restore_machine(sandbox, &options, error) : NULL;
}

/* A guest that comes back as it left already has the files. One with a full disk must still start.
 */
static bool give_network_files(HeldSandbox *sandbox, Channel *channel, const PowerOn *how,
                               bool changed, GError **error)
{
    if (!sandbox->stored)
        return (sandbox->record->parent && !changed) ||
               network_prepare_guest(sandbox->network, channel, error);
    g_autoptr(GError) problem = NULL;
    if ((changed || how->snapshot || how->is_template) &&
        !network_prepare_guest(sandbox->network, channel, &problem))
        g_message("%s may lack its certificates: %s", sandbox->name, problem->message);
    return true;
}

static bool prepare_guest(HeldSandbox *sandbox, Instance *instance, const PowerOn *how,
                          GError **error)
{
    Channel *channel = machine_channel(instance->machine);
    const char *hostname =
        json_get_string(json_object_get(sandbox->record->profile, "main"), "hostname");
    bool new_files = false;
    return rules_enforce(sandbox, &new_files, error) &&
           network_attach(sandbox->network, instance->link, error) &&
           roster_attach(sandbox, instance->link, error) &&
           ((how->saved && !how->disk_only) || channel_mount(channel, error)) &&
           (!json_get_string(sandbox->record->profile, "live") ||
            channel_mount_share(channel, error)) &&
           instance_wake(instance, hostname ? hostname : sandbox->name, sandbox->record->id,
                         error) &&
           give_network_files(sandbox, channel, how, new_files, error) &&
           mounts_attach(sandbox, channel, error);
}

/* It waits beside the new disk, so that storing the record decides for both at once. */
static bool stage_baseline(const Record *record, const Snapshot *source, GError **error)
{
    if (!source || !json_get_string(record->profile, "workspace"))
        return true;
    bool same_workspace = json_equal(json_object_get(record->profile, "workspace"),
                                     json_object_get(source->profile, "workspace"));
    g_autoptr(GMappedFile) file = NULL;
    if (same_workspace && source->baseline && !(file = layer_map(source->baseline, error)))
        return false;
    g_autofree char *staged = g_build_filename(record->disk->folder, WORKSPACE_BASELINE_FILE, NULL);
    return file_replace(staged, file ? g_mapped_file_get_contents(file) : "",
                        file ? g_mapped_file_get_length(file) : 0, error);
}

void power_settle_files(const Sandbox *sandbox)
{
    const Disk *disk = sandbox->record->disk;
    g_autofree char *staged = g_build_filename(disk->folder, WORKSPACE_BASELINE_FILE, NULL);
    g_autofree char *in_use = g_build_filename(sandbox->folder, WORKSPACE_BASELINE_FILE, NULL);
    if (rename(staged, in_use) < 0 && errno != ENOENT)
        g_message("cannot restore the workspace baseline of %s: %s", sandbox->name,
                  g_strerror(errno));
    at_rest_tidy_disk(sandbox->engine, sandbox->record);
}

static bool same_folder(const Disk *a, const Disk *b)
{
    return a && b && g_str_equal(a->folder, b->folder);
}

bool power_on(HeldSandbox *sandbox, Record *record, const PowerOn *how, GError **error)
{
    if (!conformity_check_sandbox(sandbox, record->profile, error))
        return false;
    g_autoptr(Disk) old_disk = disk_ref(sandbox->record->disk);
    record_set_state(record, STATE_RUNNING, NULL);
    Instance *instance = at_rest_settle(sandbox->engine, record->profile, false, error) &&
                                 folder_make(sandbox->folder, error) &&
                                 (how->idle || ports_listen(sandbox->ports, sandbox, error))
                             ? start_machine(sandbox, record, how, error)
                             : NULL;
    bool on = instance && stage_baseline(record, how->snapshot, error) &&
              prepare_guest(sandbox, instance, how, error) &&
              sandbox_update(sandbox, record, error);
    if (on) {
        power_settle_files(sandbox);
        sandbox_set_instance(sandbox, instance, how->reason);
        if (!how->idle)
            main_follow(sandbox);
    } else {
        if (instance && instance_has_ended(instance))
            machine_explain(instance->machine, error);
        if (instance)
            roster_attach(sandbox, sandbox->instance ? sandbox->instance->link : NULL, NULL);
        instance_free(instance);
        if (!sandbox->instance)
            ports_close(sandbox->ports);
    }
    if (!same_folder(old_disk, record->disk))
        at_rest_remove_disk(sandbox->engine, record, on ? old_disk : record->disk);
    return on;
}

bool power_has_unapplied_work(HeldSandbox *sandbox)
{
    if (!sandbox->instance || !sandbox->record->unapplied)
        return sandbox->record->unapplied;
    int status = 1;
    return !channel_run_tool(sandbox->channel, (const char *[]){ "workspace-status", NULL }, NULL,
                             0, deadline_in(STATUS_TIMEOUT_MS), &status, NULL) ||
           status != 0;
}

bool power_stop(HeldSandbox *sandbox, GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    record_set_state(record, STATE_STOPPED, NULL);
    main_note_halt(sandbox);
    habits_stay_down(sandbox);
    record->unapplied = power_has_unapplied_work(sandbox);
    if (sandbox->instance) {
        g_autoptr(GError) problem = NULL;
        if (!channel_shut_down(sandbox->channel, &problem))
            g_message("%s did not shut down cleanly: %s", sandbox->name, problem->message);
        sandbox_set_instance(sandbox, NULL, "the sandbox was stopped");
    }
    if (!sandbox_update(sandbox, record, error))
        return false;
    if (at_rest_put_disk_away(sandbox, error))
        return true;
    g_prefix_error(error, "%s has stopped, but its disk is not yet encrypted: ", sandbox->name);
    return false;
}

Manifest *power_capture(HeldSandbox *sandbox, Record *record, Capture *capture, GError **error)
{
    if (json_get_string(record->profile, "live") || binds_any(record->profile))
        return fail_null(
            error, "share.conflict",
            "sandbox %s shares a host folder live, and that cannot be saved or rewound\n"
            "Use `kosa8 stop`, or make a sandbox without --live or a bind mount.",
            sandbox->name);
    if (!sandbox_check_running(sandbox, error) ||
        !at_rest_settle(sandbox->engine, record->profile, false, error))
        return NULL;
    capture->encrypt = at_rest_encrypts(record->profile);
    Machine *machine = sandbox->instance->machine;
    CaptureCost cost = machine_capture_cost(machine);
    if (!admission_check_copy(cost.memory, error) ||
        !admission_check_disk(sandbox->engine->admission, cost.disk, error))
        return NULL;
    Manifest *manifest = machine_capture(machine, capture, error);
    record_set_machine(record, &record->shape, record->image, machine_disk(machine));
    return manifest;
}

bool power_suspend(HeldSandbox *sandbox, GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    record->unapplied = power_has_unapplied_work(sandbox);
    Capture capture = { .sync = true, .stay_paused = true };
    g_autoptr(Manifest) saved = power_capture(sandbox, record, &capture, error);
    if (!saved)
        return false;
    record_set_state(record, STATE_SUSPENDED, saved);
    if (!at_rest_catch_up(sandbox, record, NULL, error) ||
        !sandbox_update(sandbox, record, error)) {
        machine_continue(sandbox->instance->machine);
        return false;
    }
    sandbox_set_instance(sandbox, NULL, "the sandbox was suspended");
    at_rest_tidy_disk(sandbox->engine, record);
    if (capture.encrypt)
        engine_collect(sandbox->engine);
    return true;
}

void power_erase(HeldSandbox *sandbox)
{
    roster_forget(sandbox);
    habits_stay_down(sandbox);
    sandbox_set_instance(sandbox, NULL, "the sandbox was removed");
    at_rest_remove_disk(sandbox->engine, sandbox->record, sandbox->record->disk);
    path_remove(sandbox->folder, NULL);

    /* Handles may linger, and must not keep its layers. */
    Record *empty = record_new(json_deep_copy(sandbox->record->profile));
    LOCK_SCOPE(&sandbox->lock);
    record_unref(sandbox->record);
    sandbox->record = empty;
}

static bool forget(HeldSandbox *sandbox, GError **error)
{
    Engine *engine = sandbox->engine;
    LOCK_SCOPE(&engine->lock);
    LOCK_SCOPE(&sandbox->lock);
    if (!store_put(engine->depot->store, SANDBOX_KIND, sandbox->name, NULL, error))
        return false;
    sandbox->stored = false;
    g_tree_remove(engine->sandboxes, sandbox->name);
    return true;
}

static void finish_removal(HeldSandbox *sandbox)
{
    main_announce_removal(sandbox);
    power_erase(sandbox);
    main_note_removal(sandbox);
}

/* It stops first, so that its programs have finished with the files. */
static bool give_back_volumes(HeldSandbox *sandbox, GError **error)
{
    return !volumes_are_held_by(sandbox) ||
           ((sandbox->record->state == STATE_STOPPED || power_stop(sandbox, error)) &&
            volumes_release(sandbox, error));
}

bool power_remove(HeldSandbox *sandbox, GError **error)
{
    if (!give_back_volumes(sandbox, error) || !forget(sandbox, error))
        return false;
    finish_removal(sandbox);
    engine_collect(sandbox->engine);
    return true;
}

bool power_wipe(HeldSandbox *sandbox, json_t *result, GError **error)
{
    Engine *engine = sandbox->engine;
    if (!give_back_volumes(sandbox, error))
        return false;
    g_autoptr(json_t) layers = wipe_begin(engine, sandbox->record->profile,
                                          at_rest_sandbox_layers(sandbox, sandbox->record), error);
    if (!layers || !forget(sandbox, error))
        return false;
    sandbox_set_instance(sandbox, NULL, "the sandbox was removed");
    g_autofree char *id = g_strdup(sandbox->record->id);
    Shredder *shredder = layer_store_shredder(engine->depot->layers);
    bool taken = shredder_take(shredder, sandbox->record->disk->folder, id, error) &&
                 shredder_take(shredder, sandbox->folder, id, error);
    finish_removal(sandbox);
    return taken && rules_wipe_history(engine, sandbox->record->profile, result, error) &&
           wipe_finish(engine, layers, id, result, error);
}
