/* What the state folder holds, and giving back what is not needed. */
#include <sys/stat.h>

#include "base/file.h"
#include "sandbox/core/state.h"
#include "sandbox/mounts/volumes.h"
#include "sandbox/operations.h"

typedef struct {
    GHashTable *counted; /* layers; a shared one counts under the first kind that has it */
    json_t *kinds;
    uint64_t total;
} Usage;

static uint64_t count_layer(Usage *usage, Layer *layer)
{
    return layer && g_hash_table_add(usage->counted, g_strdup(layer_digest(layer)))
               ? layer_size(layer)
               : 0;
}

/* Takes `chain`. */
static uint64_t count_chain(Usage *usage, Chain *chain)
{
    g_autoptr(Chain) owned = chain;
    uint64_t size = 0;
    for (unsigned i = 0; i < owned->len; i++)
        size += count_layer(usage, chain_layer(owned, i));
    return size;
}

static uint64_t count_snapshots(Usage *usage, const GPtrArray *snapshots)
{
    uint64_t size = 0;
    for (unsigned i = 0; i < snapshots->len; i++)
        size += count_chain(usage, snapshot_layers(g_ptr_array_index(snapshots, i)));
    return size;
}

static uint64_t folder_size(const char *folder)
{
    uint64_t size = 0;
    g_auto(GStrv) names = folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        struct stat status;
        if (lstat(path, &status) == 0)
            size += (uint64_t)status.st_size;
    }
    return size;
}

static void add_kind(Usage *usage, const char *kind, size_t count, uint64_t size)
{
    json_array_append_new(usage->kinds, json_pack("{ss sI sI}", "kind", kind, "count",
                                                  (json_int_t)count, "size", (json_int_t)size));
    usage->total += size;
}

/* Of Record. */
static GPtrArray *all_records(Engine *engine)
{
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    GPtrArray *records = g_ptr_array_new_with_free_func((GDestroyNotify)record_unref);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(g_ptr_array_index(sandboxes, i));
        if (record->disk) /* One that was removed meanwhile has none. */
            g_ptr_array_add(records, g_steal_pointer(&record));
    }
    return records;
}

static bool is_in_use(const Manifest *template, void *context)
{
    const GPtrArray *records = context;
    for (unsigned i = 0; i < records->len; i++) {
        const Record *record = g_ptr_array_index(records, i);
        if (record->shape.cpus == template->shape.cpus &&
            record->shape.memory == template->shape.memory &&
            record->shape.disk == template->shape.disk &&
            (!template->image || template->image == record->image))
            return true;
    }
    return false;
}

static uint64_t count_templates(Usage *usage, const GPtrArray *templates, GPtrArray *records,
                                bool in_use)
{
    uint64_t size = 0;
    for (unsigned i = 0; i < templates->len; i++)
        if (is_in_use(g_ptr_array_index(templates, i), records) == in_use)
            size += count_chain(usage, manifest_layers(g_ptr_array_index(templates, i)));
    return size;
}

static void count_sandboxes(Usage *usage, Engine *engine, const GPtrArray *records)
{
    uint64_t own = 0, saved = 0;
    size_t checkpoints = 0;
    for (unsigned i = 0; i < records->len; i++) {
        const Record *record = g_ptr_array_index(records, i);
        g_autofree char *folder = g_build_filename(engine->home, "sandboxes", record->id, NULL);
        saved += count_snapshots(usage, record->checkpoints);
        checkpoints += record->checkpoints->len;
        own += folder_size(folder) + folder_size(record->disk->folder) +
               count_chain(usage, chain_with(record->disk->layers, record->image));
        if (record->suspension)
            own += count_chain(usage, manifest_layers(record->suspension));
    }
    add_kind(usage, "sandboxes", records->len, own);
    add_kind(usage, "checkpoints", checkpoints, saved);
}

json_t *engine_disk_usage(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(GHashTable) counted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Usage usage = { counted, json_array() };
    g_autoptr(GPtrArray) records = all_records(engine);
    g_autoptr(GPtrArray) templates = templates_list(engine->templates);
    g_autoptr(GPtrArray) snapshots = engine_snapshots(engine);
    g_autoptr(json_t) images = images_describe(engine->images);

    uint64_t of_images = count_chain(&usage, images_layers(engine->images));
    for (unsigned i = 0; i < records->len; i++)
        of_images += count_layer(&usage, ((Record *)g_ptr_array_index(records, i))->image);
    add_kind(&usage, "images", json_array_size(images), of_images);
    uint64_t needed = count_templates(&usage, templates, records, true);
    count_sandboxes(&usage, engine, records);
    size_t volume_count;
    uint64_t of_volumes = count_chain(&usage, volumes_layers(engine->volumes, &volume_count));
    add_kind(&usage, "volumes", volume_count, of_volumes);
    add_kind(&usage, "snapshots", snapshots->len, count_snapshots(&usage, snapshots));
    size_t seed_count;
    uint64_t of_seeds = count_chain(&usage, seeds_layers(engine->seeds, &seed_count));
    add_kind(&usage, "workspaces", seed_count, of_seeds);
    uint64_t idle = count_templates(&usage, templates, records, false);
    add_kind(&usage, "templates", templates->len, needed + idle);
    g_autofree char *audit = g_build_filename(engine->home, "audit", NULL);
    add_kind(&usage, "audit", 1, folder_size(audit));

    uint64_t unheld = layer_store_collect(engine->depot->layers, true);
    uint64_t total = usage.total + unheld, reclaimable = idle + of_seeds + unheld;
    return json_pack("{so sI sI}", "kinds", usage.kinds, "total", (json_int_t)total, "reclaimable",
                     (json_int_t)reclaimable);
}

json_t *engine_prune(Engine *engine, const char *name, const json_t *args, GError **error)
{
    /* Measured as a difference, since the housekeeper may collect part of it first. */
    g_autofree char *layers = g_build_filename(engine->home, "layers", NULL);
    uint64_t before = folder_size(layers);
    g_autoptr(GPtrArray) records = all_records(engine);
    spares_drop(engine->spares, NULL);
    if (!templates_keep(engine->templates, is_in_use, records, error) ||
        !seeds_forget(engine->seeds, NULL, NULL, error))
        return NULL;
    ram_cache_trim(engine->depot->ram, 0);
    engine_collect(engine);
    uint64_t after = folder_size(layers);
    uint64_t reclaimed = before - MIN(after, before);
    return json_pack("{sI}", "reclaimed", (json_int_t)reclaimed);
}

json_t *engine_set_spares(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "count", FIELD_INTEGER, true }, { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    int64_t count = json_get_integer(args, "count", 0);
    if (count < 0 || count > SPARES_MAX)
        return fail_null(error, "request.invalid",
                         "cannot keep %" G_GINT64_FORMAT " spares\nGive a number from 0 to %d.",
                         count, SPARES_MAX);
    return spares_resize(engine->spares, (unsigned)count, error)
               ? json_pack("{sI}", "count", (json_int_t)count)
               : NULL;
}
