/* The table of volumes, and what the API says about them. */
#include "sandbox/mounts/volume.h"

#include "base/lock.h"
#include "base/text.h"
#include "crypto/random.h"
#include "govern/approval/pin.h"
#include "govern/caller.h"
#include "sandbox/mounts/mounts.h"

#define KIND "volume"
#define RECORD_VERSION 1
#define VOLUME_NAME_MAX 200
#define VOLUMES_MAX 4096
#define ID_BYTES 16
#define LABELS_MAX 65536
#define TURN_WAIT_US (10 * G_TIME_SPAN_MINUTE)

struct Volumes {
    Depot *depot;
    GMutex create_lock;
    GMutex lock; /* guards those below */
    json_t *records;
    GHashTable *files; /* of Layer, by name */
    json_t *moving;    /* the names of those whose turn someone has, as keys */
    GCond turn_ended;
};

struct VolumeTurn {
    Volumes *volumes;
    char *name;
};

static void hold_files(Volumes *volumes, const char *name, const json_t *record)
{
    g_hash_table_replace(volumes->files, g_strdup(name),
                         layer_named(volumes->depot->layers, json_get_string(record, "files")));
}

Volumes *volumes_open(Depot *depot, GError **error)
{
    static Volumes volumes;
    volumes.depot = depot;
    volumes.moving = json_object();
    volumes.files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)layer_unref);
    volumes.records = store_list(depot->store, KIND, error);
    const char *name;
    json_t *record;
    json_object_foreach (volumes.records, name, record) {
        if (json_get_integer(record, "version", 0) != RECORD_VERSION)
            return fail_null(error, "store.incompatible",
                             "cannot read the record of volume %s\nUpgrade kosa8.", name);
        hold_files(&volumes, name, record);
    }
    return volumes.records ? &volumes : NULL;
}

Chain *volumes_layers(Volumes *volumes, size_t *ret_count)
{
    LOCK_SCOPE(&volumes->lock);
    Chain *layers = chain_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, volumes->files);
    for (void *layer; g_hash_table_iter_next(&iterator, NULL, &layer);)
        if (layer)
            g_ptr_array_add(layers, layer_ref(layer));
    *ret_count = json_object_size(volumes->records);
    return layers;
}

VolumeTurn *volume_take_turn(Volumes *volumes, const char *name, GError **error)
{
    gint64 end = g_get_monotonic_time() + TURN_WAIT_US;
    LOCK_SCOPE(&volumes->lock);
    while (json_object_get(volumes->moving, name))
        if (!g_cond_wait_until(&volumes->turn_ended, &volumes->lock, end))
            return fail_null(error, "volume.busy",
                             "volume %s is still passing between other sandboxes\nTry again later.",
                             name);
    json_object_set_new_nocheck(volumes->moving, name, json_true());
    return g_memdup2(&(VolumeTurn){ volumes, g_strdup(name) }, sizeof(VolumeTurn));
}

void volume_end_turn(VolumeTurn *turn)
{
    LOCK_SCOPE(&turn->volumes->lock);
    json_object_del(turn->volumes->moving, turn->name);
    g_cond_broadcast(&turn->volumes->turn_ended);
    g_free(turn->name);
    g_free(turn);
}

static bool fail_unknown(const char *name, GError **error)
{
    return fail(error, "volume.not_found",
                "there is no volume named '%.200s'\nRun `kosa8 volume ls` to see the volumes.",
                name);
}

json_t *volume_get(Volumes *volumes, const char *name, Layer **ret_files, GError **error)
{
    LOCK_SCOPE(&volumes->lock);
    const json_t *record = json_object_get(volumes->records, name);
    if (ret_files)
        *ret_files = layer_ref(g_hash_table_lookup(volumes->files, name));
    return record || fail_unknown(name, error) ? json_deep_copy(record) : NULL;
}

bool volume_put(Volumes *volumes, const char *name, const json_t *record, GError **error)
{
    LOCK_SCOPE(&volumes->lock);
    if (!store_put(volumes->depot->store, KIND, name, record, error))
        return false;
    json_object_del(volumes->records, name);
    json_object_set_new(volumes->records, name, json_deep_copy(record));
    if (record)
        hold_files(volumes, name, record);
    else
        g_hash_table_remove(volumes->files, name);
    return true;
}

bool volume_is_open_to(const json_t *volume, const Record *record)
{
    const char *mark = json_get_string(record->profile, "owner");
    Caller owner = caller_of_owner(mark);
    return !mark || caller_owns(&owner, json_get_string(volume, "owner"));
}

static bool check_name(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-");
    return (g_ascii_isalnum(name[0]) && !name[length] && length <= VOLUME_NAME_MAX) ||
           fail(
               error, "name.invalid",
               "'%.200s' is not a valid volume name\nUse up to %d letters, digits and _.- starting "
               "with a letter or digit. A host path starts with / or a dot.",
               name, VOLUME_NAME_MAX);
}

bool volumes_check_mount(const Record *record, const char *name, GError **error)
{
    return check_name(name, error) &&
           (!json_get_string(record->profile, "classification") ||
            fail(error, "classification.denied",
                 "volume %s would carry classified files to other sandboxes\nLeave out its name, "
                 "for a volume of this sandbox's own.",
                 name));
}

static bool check_labels(const json_t *labels, GError **error)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)labels, key, value)
        if (!json_is_string(value))
            return fail(error, "request.invalid", "the label '%.80s' is not text", key);
    return !labels || json_dumpb(labels, NULL, 0, JSON_ENCODE_ANY) <= LABELS_MAX ||
           fail(error, "request.too_large", "a volume's labels may take at most 64 KiB");
}

static json_t *all_records(Volumes *volumes)
{
    LOCK_SCOPE(&volumes->lock);
    return json_deep_copy(volumes->records);
}

static bool ensure(Volumes *volumes, const char *name, const json_t *labels, GError **error)
{
    const Caller *caller = caller_current();
    LOCK_SCOPE(&volumes->create_lock);
    g_autoptr(json_t) known = volume_get(volumes, name, NULL, NULL);
    if (known)
        return caller_owns(caller, json_get_string(known, "owner")) ||
               fail(error, "volume.exists",
                    "someone else has a volume named %s\nChoose another name.", name);
    size_t count;
    chain_unref(volumes_layers(volumes, &count));
    if (count >= VOLUMES_MAX)
        return fail(error, "volume.full", "there are %d volumes already\nRemove some.",
                    VOLUMES_MAX);
    g_autofree char *id = random_hex(ID_BYTES);
    g_autofree char *now = text_format_time(g_get_real_time());
    g_autoptr(json_t) record =
        json_pack("{si ss ss so ss*}", "version", RECORD_VERSION, "id", id, "created", now,
                  "labels", json_is_object(labels) ? json_deep_copy(labels) : json_object(),
                  "owner", caller && *caller->owner ? caller->owner : NULL);
    return check_name(name, error) && check_labels(labels, error) &&
           volume_put(volumes, name, record, error);
}

bool volumes_ensure(Engine *engine, const char *name, GError **error)
{
    return ensure(engine->volumes, name, NULL, error);
}

typedef struct {
    json_t *names;
    const char *holder; /* borrowed from those */
    bool any_awake, any_writes;
} Users;

static void users_clear(Users *users)
{
    json_decref(users->names);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Users, users_clear)

static Users users_of(Engine *engine, const char *name, const json_t *volume)
{
    Users users = { json_array() };
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = g_ptr_array_index(sandboxes, i);
        g_autoptr(Record) record = sandbox_record(sandbox);
        json_t *mount;
        size_t index;
        json_array_foreach (json_object_get(record->profile, "mounts"), index, mount) {
            if (g_strcmp0(mount_volume_name(record, mount), name) != 0)
                continue;
            json_t *user = json_string(sandbox_name(sandbox));
            json_array_append_new(users.names, user);
            users.any_awake |= record->state == STATE_RUNNING;
            users.any_writes |= !json_get_bool(mount, "read_only");
            if (g_strcmp0(json_get_string(volume, "holder"), record->id) == 0)
                users.holder = json_string_value(user);
        }
    }
    return users;
}

bool volumes_has_writer(Engine *engine, const char *name)
{
    g_auto(Users) users = users_of(engine, name, NULL);
    return users.any_writes;
}

json_t *volume_inspect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Layer) files = NULL;
    g_autoptr(json_t) record = volume_get(engine->volumes, name, &files, error);
    if (!record || (!caller_sees(caller_current(), json_get_string(record, "owner")) &&
                    !fail_unknown(name, error)))
        return NULL;
    g_auto(Users) users = users_of(engine, name, record);
    return json_pack("{ss ss? sO sO sI sO ss?}", "name", name, "id", json_get_string(record, "id"),
                     "created", json_object_get(record, "created"), "labels",
                     json_object_get(record, "labels"), "size",
                     (json_int_t)(files ? layer_size(files) : 0), "sandboxes", users.names,
                     "holder", users.holder);
}

json_t *volume_list(Engine *engine, const char *unused, const json_t *args, GError **error)
{
    g_autoptr(json_t) records = all_records(engine->volumes);
    json_t *list = json_array(), *record;
    const char *name;
    json_object_foreach (records, name, record)
        json_array_append_new(list, volume_inspect(engine, name, NULL, NULL));
    return json_pack("{so}", "volumes", list);
}

json_t *volume_create(Engine *engine, const char *unused, const json_t *args, GError **error)
{
    static const Field fields[] = { { "name", FIELD_STRING }, { "labels", FIELD_OBJECT }, { 0 } };
    g_autofree char *made_up = random_hex(DIGEST_SIZE);
    const char *name = json_get_string(args, "name") ? json_get_string(args, "name") : made_up;
    return json_check_fields(args, fields, error) &&
                   ensure(engine->volumes, name, json_object_get(args, "labels"), error)
               ? volume_inspect(engine, name, NULL, error)
               : NULL;
}

char *identify_volume(Engine *engine, const char *name, GError **error)
{
    g_autoptr(json_t) volume = volume_inspect(engine, name, NULL, error);
    return g_strdup(json_get_string(volume, "id"));
}

json_t *volume_remove(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "force", FIELD_BOOLEAN }, { 0 } };
    g_autoptr(VolumeTurn) turn = volume_take_turn(engine->volumes, name, error);
    g_autoptr(json_t) record = turn && json_check_fields(args, fields, error)
                                   ? volume_get(engine->volumes, name, NULL, error)
                                   : NULL;
    if (!record || (!caller_owns(caller_current(), json_get_string(record, "owner")) &&
                    !fail_unknown(name, error)))
        return NULL;
    if (!pin_check("volume", name, json_get_string(record, "id"), error))
        return NULL;
    g_auto(Users) users = users_of(engine, name, record);
    if (json_array_size(users.names) && (users.any_awake || !json_get_bool(args, "force")))
        return fail_null(error, "volume.conflict",
                         "volume %s is in use by %s\nRemove its sandboxes first, or stop them and "
                         "add --force.",
                         name, json_string_value(json_array_get(users.names, 0)));
    return volume_put(engine->volumes, name, NULL, error) ? json_pack("{ss}", "name", name) : NULL;
}
