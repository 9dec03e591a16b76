#include "sandbox/core/at_rest.h"

#include "govern/policy.h"

bool at_rest_encrypts(const json_t *profile)
{
    return json_get_bool(profile, "encrypted");
}

bool at_rest_settle(Engine *engine, json_t *profile, bool asked, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    if (asked || json_get_bool(policy->json, "require_encryption"))
        json_object_set_new(profile, "encrypted", json_true());
    return !at_rest_encrypts(profile) ||
           keyring_check(layer_store_keyring(engine->depot->layers), error);
}

const Depot *at_rest_depot(const Engine *engine, const json_t *profile)
{
    return at_rest_encrypts(profile) ? engine->depot->encrypting : engine->depot;
}

Chain *at_rest_private_layers(Engine *engine, const Chain *layers)
{
    g_autoptr(Chain) common = images_layers(engine->images);
    g_autoptr(GPtrArray) templates = templates_list(engine->templates);
    for (unsigned i = 0; i < templates->len; i++) {
        g_autoptr(Chain) of_template = manifest_layers(g_ptr_array_index(templates, i));
        chain_append(common, of_template);
    }
    Chain *private = chain_new();
    for (unsigned i = 0; i < layers->len; i++) {
        Layer *layer = chain_layer(layers, i);
        if (!g_ptr_array_find(common, layer, NULL) && !g_ptr_array_find(private, layer, NULL))
            g_ptr_array_add(private, layer_ref(layer));
    }
    return private;
}

static void add_manifest(Chain *layers, const Manifest *manifest)
{
    if (!manifest)
        return;
    chain_append(layers, manifest->memory);
    chain_append(layers, manifest->disk);
    g_ptr_array_add(layers, layer_ref(manifest->state));
}

Chain *at_rest_snapshot_layers(const Snapshot *snapshot)
{
    Chain *layers = chain_new();
    add_manifest(layers, snapshot->manifest);
    if (snapshot->baseline)
        g_ptr_array_add(layers, layer_ref(snapshot->baseline));
    return layers;
}

Chain *at_rest_sandbox_layers(const HeldSandbox *sandbox, const Record *record)
{
    Chain *layers =
        sandbox->instance ? machine_memory_layers(sandbox->instance->machine) : chain_new();
    chain_append(layers, record->disk->layers);
    add_manifest(layers, record->suspension);
    for (unsigned i = 0; i < record->checkpoints->len; i++) {
        g_autoptr(Chain) more = at_rest_snapshot_layers(g_ptr_array_index(record->checkpoints, i));
        chain_append(layers, more);
    }
    return layers;
}

bool at_rest_encrypt(Engine *engine, const Chain *layers, GError **error)
{
    g_autoptr(Chain) plain = at_rest_private_layers(engine, layers);
    /* A missing layer hides nothing, and must not keep a sandbox from saving new ones. */
    for (unsigned i = plain->len; i-- > 0;)
        if (layer_is_encrypted(chain_layer(plain, i)) || !layer_size(chain_layer(plain, i)))
            g_ptr_array_remove_index(plain, i);
    g_autoptr(Chain) merged = merger_find_copies(engine->depot->merger, plain);
    chain_append(plain, merged);
    for (unsigned i = 0; i < plain->len; i++)
        if (!admission_check_disk(engine->admission, layer_size(chain_layer(plain, i)), error) ||
            !layer_encrypt(chain_layer(plain, i), error))
            return false;
    return true;
}

bool at_rest_catch_up(const HeldSandbox *sandbox, const Record *record, const Manifest *saved,
                      GError **error)
{
    if (!at_rest_encrypts(record->profile))
        return true;
    Engine *engine = sandbox->engine;
    /* A spare would keep a plain file open, and so out of the shredder. */
    for (unsigned i = 0; i < record->checkpoints->len; i++)
        spares_drop(engine->spares,
                    ((Snapshot *)g_ptr_array_index(record->checkpoints, i))->manifest);
    g_autoptr(Chain) layers = at_rest_sandbox_layers(sandbox, record);
    add_manifest(layers, saved);
    return at_rest_encrypt(engine, layers, error);
}

bool at_rest_put_disk_away(HeldSandbox *sandbox, GError **error)
{
    Engine *engine = sandbox->engine;
    g_autoptr(Record) record = record_copy(sandbox->record);
    if (!at_rest_settle(engine, record->profile, false, error))
        return false;
    if (!at_rest_encrypts(record->profile))
        return true;
    unsigned end = disk_file_end(record->disk);
    g_autoptr(Chain) stored =
        disk_store_files(engine->depot->encrypting, record->disk, end, record->shape.disk, error);
    g_autoptr(Chain) layers =
        stored ? merger_shorten(engine->depot->merger, CHAIN_OF_DISK, stored, &record->shape, error)
               : NULL;
    if (!layers)
        return false;
    g_autoptr(Disk) disk = disk_advanced(record->disk, layers, end);
    record_set_machine(record, &record->shape, record->image, disk);
    if (!at_rest_catch_up(sandbox, record, NULL, error) || !sandbox_update(sandbox, record, error))
        return false;
    at_rest_tidy_disk(engine, record);
    engine_collect(engine);
    return true;
}

static Shredder *shredder_for(const Engine *engine, const Record *record)
{
    return at_rest_encrypts(record->profile) ? layer_store_shredder(engine->depot->layers) : NULL;
}

void at_rest_tidy_disk(const Engine *engine, const Record *record)
{
    disk_tidy(record->disk, shredder_for(engine, record), record->id);
}

void at_rest_remove_disk(const Engine *engine, const Record *record, const Disk *disk)
{
    if (disk && shredder_for(engine, record))
        shredder_take(shredder_for(engine, record), disk->folder, record->id, NULL);
    disk_remove(disk);
}

bool at_rest_requires_seals(Engine *engine)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return json_get_bool(policy->evidence, "require_seals");
}

bool at_rest_check_snapshot(Engine *engine, const Snapshot *snapshot, GError **error)
{
    if (!snapshot->seal && at_rest_requires_seals(engine))
        return fail(error, "seal.required",
                    "the policy restores only sealed snapshots, and %s has no seal\nIf you trust "
                    "it as it is, run `kosa8 snapshot seal %s`.",
                    snapshot->name, snapshot->name);
    return snapshot_check_seal(snapshot, engine->home, error);
}
