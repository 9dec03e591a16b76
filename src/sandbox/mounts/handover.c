/* A volume passing from one sandbox to the next. Its files are stored before its holder changes, so
 * after a crash at any step the record names the newest. */
#include "sandbox/mounts/errand.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/mounts/volume.h"

#define HOLDER_WAIT_MS 120000
#define HOLDER_RETRY_US 20000

static bool is_holder(const json_t *volume, const Sandbox *sandbox)
{
    return g_strcmp0(json_get_string(volume, "holder"), sandbox->record->id) == 0;
}

/* Stores the files that `holder` has. If it is running, it stays the holder. */
static bool fetch(HeldSandbox *holder, const char *name, json_t *volume, GError **error)
{
    const char *argv[] = { "volume-pack", json_get_string(volume, "slot"), NULL };
    g_autoptr(GError) problem = NULL;
    g_autoptr(Layer) files = errand_fetch(holder, argv, &problem);
    /* A start that failed may have left it with none. Then those that are stored are the newest. */
    if (!files && !error_is(problem, "guest.not_found")) {
        g_autofree char *cause = error_cause(problem);
        return fail(
            error, error_code(problem),
            "cannot fetch volume %s from %s: %s\nTry again, or give up its files with `kosa8 "
            "volume rm --force %s`.",
            name, holder->name, cause, name);
    }
    if (files)
        json_object_set_new(volume, "files", json_string(layer_digest(files)));
    if (holder->record->state == STATE_STOPPED)
        json_object_del(volume, "holder");
    return volume_put(holder->engine->volumes, name, volume, error);
}

static bool fail_busy(const char *name, GError **error)
{
    return fail(error, "volume.busy", "the sandbox that has volume %s is busy\nTry again.", name);
}

/* Never waits for another sandbox, which may be waiting for us. NULL with no error if it is gone.
 */
static HeldSandbox *try_holder(const HeldSandbox *asker, const char *name, const json_t *volume,
                               GError **error)
{
    Engine *engine = asker->engine;
    const char *first_name = json_get_string(volume, "holder_name");
    g_mutex_lock(&engine->lock);
    bool being_made = first_name && !g_str_equal(first_name, asker->name) &&
                      g_hash_table_contains(engine->reserved, first_name);
    g_mutex_unlock(&engine->lock);

    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(g_ptr_array_index(sandboxes, i));
        if (g_strcmp0(record->id, json_get_string(volume, "holder")) != 0)
            continue;
        HeldSandbox *holder = sandbox_hold_handle(g_ptr_array_index(sandboxes, i), false);
        return holder || fail_busy(name, error) ? holder : NULL;
    }
    if (being_made)
        fail_busy(name, error);
    return NULL;
}

static bool take_from_holder(const HeldSandbox *asker, const json_t *mount, json_t *volume,
                             GError **error)
{
    const char *name = json_get_string(mount, "source");
    g_autoptr(HeldSandbox) holder =
        json_get_string(volume, "holder") ? try_holder(asker, name, volume, error) : NULL;
    if (!holder)
        return !*error;
    if (holder->record->state != STATE_STOPPED && !json_get_bool(mount, "read_only"))
        return fail(
            error, "volume.conflict",
            "sandbox %s has volume %s, and two machines cannot write to one\nStop it first, "
            "or mount the volume read-only.",
            holder->name, name);
    return fetch(holder, name, volume, error);
}

static bool feed_files(void *files, WorkSink *sink, void *context, GError **error)
{
    return work_unzip(files, sink, context, error);
}

static bool mount_in(Channel *channel, const json_t *mount, const char *how, Layer *files,
                     GError **error)
{
    const char *argv[] = { "mount-volume",
                           json_get_string(mount, "slot"),
                           json_get_string(mount, "target"),
                           json_get_bool(mount, "read_only") ? "ro" : "rw",
                           how,
                           NULL };
    return errand_run(channel, &(Errand){ argv, files ? feed_files : NULL, files }, error);
}

static bool fill(HeldSandbox *sandbox, Channel *channel, const json_t *mount, GError **error)
{
    const char *name = json_get_string(mount, "source");
    Volumes *volumes = sandbox->engine->volumes;
    bool read_only = json_get_bool(mount, "read_only");
    g_autoptr(Layer) files = NULL;
    g_autoptr(json_t) volume = volume_get(volumes, name, &files, error);
    g_autoptr(GError) problem = NULL;
    if (!volume)
        return false;
    if (!mount_in(channel, mount, "fill", files, &problem)) {
        if (!error_is(problem, "guest.conflict"))
            g_propagate_error(error, g_steal_pointer(&problem));
        else if (!read_only)
            fail(error, "volume.conflict",
                 "another sandbox has had volume %s since\nRun `kosa8 start %s` to take it back "
                 "first. Going back then undoes the other's changes too.",
                 name, sandbox->name);
        return !*error;
    }
    json_object_update_new(volume,
                           json_pack("{ss ss ss}", "holder", sandbox->record->id, "holder_name",
                                     sandbox->name, "slot", json_get_string(mount, "slot")));
    return read_only || volume_put(volumes, name, volume, error);
}

static bool try_attach(HeldSandbox *sandbox, Channel *channel, const json_t *mount, GError **error)
{
    Volumes *volumes = sandbox->engine->volumes;
    const char *name = json_get_string(mount, "source");
    g_autoptr(VolumeTurn) turn = volume_take_turn(volumes, name, error);
    g_autoptr(json_t) volume = turn ? volume_get(volumes, name, NULL, error) : NULL;
    if (!volume)
        return false;
    if (!volume_is_open_to(volume, sandbox->record))
        return fail(error, "volume.denied", "volume %s is now someone else's", name);
    return (is_holder(volume, sandbox) || take_from_holder(sandbox, mount, volume, error)) &&
           fill(sandbox, channel, mount, error);
}

static bool holds(const HeldSandbox *sandbox, const char *name)
{
    g_autoptr(json_t) volume = name ? volume_get(sandbox->engine->volumes, name, NULL, NULL) : NULL;
    return is_holder(volume, sandbox);
}

bool volumes_attach(HeldSandbox *sandbox, Channel *channel, const json_t *mount, GError **error)
{
    /* Nobody takes a volume from a sandbox that is held, so its own files need no lock. */
    g_autoptr(GError) problem = NULL;
    if (holds(sandbox, json_get_string(mount, "source")) &&
        mount_in(channel, mount, "keep", NULL, &problem))
        return true;
    Deadline deadline = deadline_in(HOLDER_WAIT_MS);
    for (bool again = !problem || error_is(problem, "guest.not_found"); again;) {
        g_clear_error(&problem);
        if (try_attach(sandbox, channel, mount, &problem))
            return true;
        again = error_is(problem, "volume.busy") && deadline_left(deadline) > 0;
        g_usleep(again ? HOLDER_RETRY_US : 0);
    }
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}

bool volumes_are_held_by(const HeldSandbox *sandbox)
{
    const json_t *mounts = json_object_get(sandbox->record->profile, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (holds(sandbox, mount_volume_name(sandbox->record, json_array_get(mounts, i))))
            return true;
    return false;
}

bool volumes_release(HeldSandbox *sandbox, GError **error)
{
    g_autoptr(Record) record = record_ref(sandbox->record);
    const json_t *mounts = json_object_get(record->profile, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *name = mount_volume_name(record, json_array_get(mounts, i));
        if (!holds(sandbox, name))
            continue;
        g_autoptr(VolumeTurn) turn = volume_take_turn(sandbox->engine->volumes, name, error);
        if (!turn)
            return false;
        g_autoptr(json_t) volume = volume_get(sandbox->engine->volumes, name, NULL, NULL);
        if (is_holder(volume, sandbox) && !fetch(sandbox, name, volume, error))
            return false;
    }
    return true;
}
