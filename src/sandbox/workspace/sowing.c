#include "sandbox/workspace/sowing.h"

#include "channel/wire/tree.h"
#include "crypto/random.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/images/settings.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/mounts/errand.h"

typedef struct {
    ArchiveRead *read;
    void *context;
} Upload;

/* A seed is in plain text, and takes the place of the whole disk. */
static bool can_be_sown(const HeldSandbox *sandbox)
{
    const json_t *profile = sandbox->record->profile;
    return sandbox->untouched && sandbox->instance && json_get_string(profile, "workspace") &&
           !at_rest_encrypts(profile) && !json_array_size(json_object_get(profile, "mounts")) &&
           !sandbox->record->checkpoints->len;
}

static bool start_from(HeldSandbox *sandbox, const Chain *base, const Chain *seed, GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    g_autoptr(Chain) layers = chain_with(base, NULL);
    chain_append(layers, seed);
    Manifest saved = { .shape = record->shape, .image = record->image, .disk = layers };
    PowerOn how = { &saved, .disk_only = true, .reason = "the workspace was loaded" };
    return power_on(sandbox, record, &how, error) &&
           network_prepare_guest(sandbox->network, sandbox->channel, error);
}

json_t *sowing_offer(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "key", FIELD_STRING, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    const char *key = json_get_string(args, "key");
    if (!sandbox)
        return NULL;
    if (!digest_is_hex(key))
        return fail_null(error, "request.invalid", "\"key\" must be a SHA-256, in hex");
    bool fits = can_be_sown(sandbox);
    g_autoptr(Chain) seed = fits ? seeds_find(engine->seeds, sandbox->record, key) : NULL;
    if (seed && !start_from(sandbox, sandbox->record->disk->layers, seed, error))
        return NULL;
    g_strlcpy(sandbox->wanted_seed, key, sizeof sandbox->wanted_seed);
    return json_pack("{sb sb}", "loaded", seed != NULL, "wanted", fits && !seed);
}

static bool feed(void *context, WorkSink *sink, void *sink_context, GError **error)
{
    const Upload *upload = context;
    uint8_t part[TREE_BUFFER_SIZE];
    ssize_t size;
    while ((size = upload->read(upload->context, part, sizeof part, error)) > 0)
        if (!sink(sink_context, part, (size_t)size, error))
            return false;
    return size == 0;
}

static bool load_disk(Engine *engine, const Record *record, Disk *disk, Upload *upload,
                      GError **error)
{
    const json_t *settings = json_object_get(record->profile, "image_config");
    const char *mount[] = { "mount-workspace", settings ? settings_user(settings) : NULL, NULL };
    const char *load[] = { "workspace-load", NULL };
    g_autofree char *id = random_hex(16);
    Instance *instance = errand_start_machine(engine, record, disk, "kosa8", id, error);
    if (!instance)
        return false;
    Channel *channel = machine_channel(instance->machine);
    bool ok = (!settings || errand_run(channel, &(Errand){ mount }, error)) &&
              errand_run(channel, &(Errand){ load, feed, upload }, error) &&
              channel_shut_down(channel, error);
    instance_free(instance);
    return ok;
}

static Chain *grow(Engine *engine, const Record *record, Upload *upload, GError **error)
{
    const Chain *base = record->disk->layers;
    g_autoptr(Disk) disk = disk_new(engine->depot, base);
    g_autoptr(Chain) all =
        load_disk(engine, record, disk, upload, error) &&
                admission_check_disk(engine->admission, disk_file_size(disk, disk->first), error)
            ? disk_store_files(engine->depot, disk, disk_file_end(disk), record->shape.disk, error)
            : NULL;
    disk_remove(disk);
    return all ? chain_slice(all, base->len, all->len) : NULL;
}

json_t *sowing_receive(Engine *engine, const char *name, ArchiveRead *read, void *context,
                       GError **error)
{
    g_autoptr(HeldSandbox) sandbox = sandbox_hold(engine, name, error);
    if (!sandbox)
        return NULL;
    if (!can_be_sown(sandbox) || !*sandbox->wanted_seed)
        return fail_null(error, "workspace.conflict",
                         "sandbox %s wants no seed\nUse POST workspace/load.", name);
    g_autoptr(Record) record = record_ref(sandbox->record);
    g_autofree char *key = g_strdup(sandbox->wanted_seed);
    /* A slow client must not hold it. */
    g_clear_pointer(&sandbox, sandbox_release);
    g_autoptr(Chain) seed = grow(engine, record, &(Upload){ read, context }, error);
    if (!seed || !(sandbox = sandbox_hold(engine, name, error)))
        return NULL;
    bool fits = g_str_equal(sandbox->record->id, record->id) && can_be_sown(sandbox);
    if (fits && !(seeds_add(engine->seeds, record, key, seed, error) &&
                  start_from(sandbox, record->disk->layers, seed, error)))
        return NULL;
    return json_pack("{sb}", "loaded", fits);
}
