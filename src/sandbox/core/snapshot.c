#include "sandbox/core/snapshot.h"

#include "base/file.h"
#include "base/lock.h"
#include "crypto/envelope.h"

#define RECORD_VERSION 1

Snapshot *snapshot_new(void)
{
    return g_atomic_rc_box_new0(Snapshot);
}

Snapshot *snapshot_copy(const Snapshot *snapshot)
{
    Snapshot *copy = snapshot_new();
    *copy = (Snapshot){ .name = g_strdup(snapshot->name),
                        .label = g_strdup(snapshot->label),
                        .sandbox = g_strdup(snapshot->sandbox),
                        .created = snapshot->created,
                        .manifest = manifest_ref(snapshot->manifest),
                        .baseline = layer_ref(snapshot->baseline),
                        .profile = json_deep_copy(snapshot->profile),
                        .network = json_deep_copy(snapshot->network),
                        .seal = json_deep_copy(snapshot->seal) };
    return copy;
}

Snapshot *snapshot_ref(Snapshot *snapshot)
{
    return snapshot ? g_atomic_rc_box_acquire(snapshot) : NULL;
}

static void snapshot_clear(void *data)
{
    Snapshot *snapshot = data;
    g_free(snapshot->name);
    g_free(snapshot->label);
    g_free(snapshot->sandbox);
    manifest_unref(snapshot->manifest);
    layer_unref(snapshot->baseline);
    json_decref(snapshot->profile);
    json_decref(snapshot->network);
    json_decref(snapshot->seal);
}

void snapshot_unref(Snapshot *snapshot)
{
    if (snapshot)
        g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

json_t *snapshot_to_json(const Snapshot *snapshot)
{
    return json_pack("{si ss ss* ss sI so ss* sO sO* sO*}", "version", RECORD_VERSION, "name",
                     snapshot->name, "label", snapshot->label, "sandbox", snapshot->sandbox,
                     "created", (json_int_t)snapshot->created, "manifest",
                     manifest_to_json(snapshot->manifest), "baseline",
                     snapshot->baseline ? layer_digest(snapshot->baseline) : NULL, "profile",
                     snapshot->profile, "network", snapshot->network, "seal", snapshot->seal);
}

static json_t *copy_object(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_object(member) ? json_deep_copy(member) : NULL;
}

Snapshot *snapshot_from_json(LayerStore *store, const json_t *object, GError **error)
{
    if (json_get_integer(object, "version", 0) > RECORD_VERSION)
        return fail_null(error, "snapshot.incompatible",
                         "a newer kosa8 made this snapshot\nUpgrade kosa8.");
    g_autoptr(Snapshot) snapshot = snapshot_new();
    *snapshot = (Snapshot){
        .name = g_strdup(json_get_string(object, "name")),
        .label = g_strdup(json_get_string(object, "label")),
        .sandbox = g_strdup(json_get_string(object, "sandbox")),
        .created = json_get_integer(object, "created", -1),
        .manifest = manifest_from_json(store, json_object_get(object, "manifest"), error),
        .baseline = layer_named(store, json_get_string(object, "baseline")),
        .profile = copy_object(object, "profile"),
        .network = copy_object(object, "network"),
        .seal = copy_object(object, "seal"),
    };
    if (!snapshot->manifest)
        return NULL;
    if (json_get_integer(object, "version", 0) != RECORD_VERSION || !snapshot->name ||
        !snapshot->sandbox || snapshot->created < 0 || !snapshot->profile ||
        !snapshot->manifest->image)
        return fail_null(error, "snapshot.damaged",
                         "the description of a snapshot is not valid\nUse another snapshot.");
    return g_steal_pointer(&snapshot);
}

Chain *snapshot_layers(const Snapshot *snapshot)
{
    Chain *layers = manifest_layers(snapshot->manifest);
    if (snapshot->baseline && !g_ptr_array_find(layers, snapshot->baseline, NULL))
        g_ptr_array_add(layers, layer_ref(snapshot->baseline));
    return layers;
}

static char *sealed_text(const Snapshot *snapshot)
{
    g_autoptr(json_t) record = snapshot_to_json(snapshot);
    json_object_del(record, "seal");
    return json_canonical(record);
}

bool snapshot_add_seal(Snapshot *snapshot, const char *home, GError **error)
{
    static GMutex first_use;
    LOCK_SCOPE(&first_use);
    g_autofree char *folder = g_build_filename(home, "keys", NULL);
    g_autofree char *path = g_build_filename(folder, "seal", NULL);
    g_autoptr(Key) key = folder_make(folder, error) ? key_load_or_create(path, error) : NULL;
    if (!key)
        return false;
    g_autofree char *text = sealed_text(snapshot);
    json_decref(snapshot->seal);
    snapshot->seal = envelope_sign(key, PURPOSE_SEAL, text, strlen(text), error);
    return snapshot->seal != NULL;
}

bool snapshot_check_seal(const Snapshot *snapshot, const char *home, GError **error)
{
    if (!snapshot->seal)
        return true;
    g_autofree char *path = g_build_filename(home, "keys", "seal.pub", NULL);
    g_autofree char *text = sealed_text(snapshot);
    g_autoptr(GError) problem = NULL;
    g_autoptr(Key) key = key_load_public(path, &problem);
    if (key && envelope_verify(snapshot->seal, key, PURPOSE_SEAL, text, strlen(text), &problem))
        return true;
    g_autofree char *cause = error_cause(problem);
    return fail(error, "snapshot.damaged",
                "the seal of %s does not hold: %s\nUse another checkpoint or snapshot.",
                snapshot->name, cause);
}
