#include "sandbox/core/record.h"

#include "crypto/random.h"
#include "govern/caller.h"

#define RECORD_VERSION 1
#define ID_SIZE 16
#define ENVIRONMENT_MAX ((size_t)128 << 10)

static const char *const state_names[] = {
    [STATE_STOPPED] = "stopped",
    [STATE_RUNNING] = "running",
    [STATE_SUSPENDED] = "suspended",
};

const char *state_name(SandboxState state)
{
    return state_names[state];
}

static Record *record_alloc(void)
{
    Record *record = g_atomic_rc_box_new0(Record);
    record->checkpoints = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
    return record;
}

Record *record_new(json_t *profile)
{
    Record *record = record_alloc();
    record->id = random_hex(ID_SIZE);
    record->created = g_get_real_time();
    record->profile = profile;
    return record;
}

Record *record_copy(const Record *record)
{
    Record *copy = record_alloc();
    copy->id = g_strdup(record->id);
    copy->created = record->created;
    copy->expires = record->expires;
    copy->parent = g_strdup(record->parent);
    copy->profile = json_deep_copy(record->profile);
    copy->unapplied = record->unapplied;
    copy->checkpoints_taken = record->checkpoints_taken;
    record_set_machine(copy, &record->shape, record->image, record->disk);
    record_set_state(copy, record->state, record->suspension);
    for (unsigned i = 0; i < record->checkpoints->len; i++)
        g_ptr_array_add(copy->checkpoints, snapshot_ref(g_ptr_array_index(record->checkpoints, i)));
    return copy;
}

Record *record_ref(Record *record)
{
    return g_atomic_rc_box_acquire(record);
}

static void record_clear(void *data)
{
    Record *record = data;
    g_free(record->id);
    g_free(record->parent);
    json_decref(record->profile);
    layer_unref(record->image);
    disk_unref(record->disk);
    manifest_unref(record->suspension);
    g_ptr_array_unref(record->checkpoints);
}

void record_unref(Record *record)
{
    if (record)
        g_atomic_rc_box_release_full(record, record_clear);
}

void record_set_machine(Record *record, const Shape *shape, Layer *image, Disk *disk)
{
    g_autoptr(Layer) old_image = record->image;
    g_autoptr(Disk) old_disk = record->disk;
    record->shape = *shape;
    record->image = layer_ref(image);
    record->disk = disk_ref(disk);
}

void record_set_state(Record *record, SandboxState state, Manifest *suspension)
{
    g_autoptr(Manifest) old = record->suspension;
    record->state = state;
    record->suspension = manifest_ref(suspension);
    /* If it dies while running, nobody has had the chance to ask. */
    if (state == STATE_RUNNING)
        record->unapplied = json_get_bool(record->profile, "has_workspace");
}

bool record_has_sealed_checkpoint(const Record *record)
{
    for (unsigned i = 0; i < record->checkpoints->len; i++)
        if (((const Snapshot *)g_ptr_array_index(record->checkpoints, i))->seal)
            return true;
    return false;
}

json_t *record_to_json(const Record *record)
{
    json_t *checkpoints = json_array();
    for (unsigned i = 0; i < record->checkpoints->len; i++)
        json_array_append_new(checkpoints,
                              snapshot_to_json(g_ptr_array_index(record->checkpoints, i)));
    return json_pack(
        "{si ss sI sI ss* sO ss sb so ss so so* so sI}", "version", RECORD_VERSION, "id",
        record->id, "created", (json_int_t)record->created, "expires", (json_int_t)record->expires,
        "parent", record->parent, "profile", record->profile, "state", state_name(record->state),
        "unapplied", record->unapplied, "shape", shape_to_json(&record->shape), "image",
        layer_digest(record->image), "disk", disk_to_json(record->disk), "suspension",
        record->suspension ? manifest_to_json(record->suspension) : NULL, "checkpoints",
        checkpoints, "checkpoints_taken", (json_int_t)record->checkpoints_taken);
}

static bool read_saved_machines(Record *record, LayerStore *store, const json_t *object,
                                GError **error)
{
    const json_t *checkpoints = json_object_get(object, "checkpoints");
    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        Snapshot *checkpoint = snapshot_from_json(store, json_array_get(checkpoints, i), error);
        if (!checkpoint)
            return false;
        g_ptr_array_add(record->checkpoints, checkpoint);
    }
    /* No machine outlives the daemon, so one that was running has stopped. */
    const json_t *suspension = json_object_get(object, "suspension");
    record->state = suspension ? STATE_SUSPENDED : STATE_STOPPED;
    record->suspension = suspension ? manifest_from_json(store, suspension, error) : NULL;
    return !suspension || record->suspension;
}

Record *record_from_json(const Depot *depot, const json_t *object, GError **error)
{
    if (json_get_integer(object, "version", 0) > RECORD_VERSION)
        return fail_null(error, "store.incompatible", "a newer kosa8 wrote it\nUpgrade kosa8.");
    g_autoptr(Record) record = record_alloc();
    record->id = g_strdup(json_get_string(object, "id"));
    record->created = json_get_integer(object, "created", 0);
    record->expires = json_get_integer(object, "expires", 0);
    record->parent = g_strdup(json_get_string(object, "parent"));
    record->profile = json_deep_copy(json_object_get(object, "profile"));
    record->unapplied = json_get_bool(object, "unapplied");
    record->checkpoints_taken = json_get_integer(object, "checkpoints_taken", 0);
    record->image = layer_named(depot->layers, json_get_string(object, "image"));
    if (!record->id || !record->image || !json_is_object(record->profile) ||
        !shape_read(json_object_get(object, "shape"), &record->shape, NULL))
        return fail_null(error, "store.damaged", "its record is not valid");
    record->disk = disk_from_json(depot, json_object_get(object, "disk"), error);
    return record->disk && read_saved_machines(record, depot->layers, object, error)
               ? g_steal_pointer(&record)
               : NULL;
}

void profile_mark_owner(json_t *profile)
{
    const Caller *caller = caller_current();
    if (!caller || g_strcmp0(json_get_string(profile, "owner"), caller->owner) == 0)
        return;
    json_object_del(profile, "owner");
    if (*caller->owner)
        json_object_set_new(profile, "owner", json_string(caller->owner));
    if (caller->kind == CALLER_AGENT)
        json_object_set_new(profile, "lineage", json_string(caller->lineage));
}

bool profile_is_visible(const json_t *profile)
{
    return caller_sees(caller_current(), json_get_string(profile, "owner"));
}

bool record_check_environment(const json_t *variables, GError **error)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value) {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return fail(error, "request.invalid",
                        "the variable '%.80s' is not valid\nGive each as NAME=VALUE.", name);
        total += strlen(name) + json_string_length(value) + 2;
    }
    return total <= ENVIRONMENT_MAX ||
           fail(error, "request.too_large",
                "the variables take more than %zu KiB\nPut large values in a file, and copy it in.",
                ENVIRONMENT_MAX >> 10);
}
