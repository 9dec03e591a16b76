#include "sandbox/engine.h"

#include <sys/eventfd.h>

#include "base/file.h"
#include "base/lock.h"
#include "sandbox/governance.h"
#include "sandbox/lan/roster.h"
#include "sandbox/lifecycle/housekeeper.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/mounts/volumes.h"

static int compare_names(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static bool load_sandbox(Engine *engine, const char *name, const json_t *object, GError **error)
{
    g_autoptr(Record) record = record_from_json(engine->depot, object, error);
    Sandbox *sandbox = record
                           ? sandbox_new(engine, name, record, json_object_get(object, "network"),
                                         json_object_get(object, "ports"), error)
                           : NULL;
    if (!sandbox)
        return false;
    sandbox->stored = true;
    g_tree_insert(engine->sandboxes, sandbox->name, sandbox);
    power_settle_files(sandbox);
    return true;
}

static bool load_snapshot(Engine *engine, const char *name, const json_t *object, GError **error)
{
    Snapshot *snapshot = snapshot_from_json(engine->depot->layers, object, error);
    if (snapshot)
        g_tree_insert(engine->snapshots, g_strdup(name), snapshot);
    return snapshot != NULL;
}

/* One unreadable record stops the daemon: without it, the collector would take its layers. */
static bool load_all(Engine *engine, const char *kind,
                     bool (*load)(Engine *, const char *, const json_t *, GError **),
                     GError **error)
{
    g_autoptr(json_t) records = store_list(engine->depot->store, kind, error);
    const char *name;
    json_t *object;
    json_object_foreach (records, name, object) {
        if (!load(engine, name, object, error)) {
            g_prefix_error(error, "cannot load %s %s: ", kind, name);
            return false;
        }
    }
    return records != NULL;
}

/* A crash may have cut a wipe short, so these are shredded. */
static void remove_others(Shredder *shredder, const char *folder, GHashTable *kept)
{
    g_auto(GStrv) names = folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        if (!g_hash_table_contains(kept, path) && !shredder_take(shredder, path, *name, NULL))
            path_remove(path, NULL);
    }
}

static void remove_half_made(Engine *engine)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Sandbox *sandbox = g_ptr_array_index(sandboxes, i);
        g_hash_table_add(kept, sandbox->folder);
        g_hash_table_add(kept, sandbox->record->disk->folder);
    }
    g_autofree char *folders = g_build_filename(engine->home, "sandboxes", NULL);
    Shredder *shredder = layer_store_shredder(engine->depot->layers);
    remove_others(shredder, folders, kept);
    remove_others(shredder, engine->depot->disks_folder, kept);
}

Engine *engine_open(const char *home, AuditLog *audit, GError **error)
{
    /* Its threads never end, so neither does it, and a failure here ends the process. */
    static Engine engine;
    engine.home = g_strdup(home);
    engine.audit = audit;
    engine.sandboxes = g_tree_new_full(compare_names, NULL, NULL, (GDestroyNotify)sandbox_unref);
    engine.snapshots = g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)snapshot_unref);
    engine.reserved = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    engine.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine.bell < 0)
        return fail_errno_null(error, "cannot start the engine");

    engine.admission = admission_new(home, error);
    engine.depot = engine.admission ? depot_open(home, error) : NULL;
    if (!engine.depot || !governance_open(&engine, error))
        return NULL;
    engine.images = images_open(engine.depot, error);
    engine.volumes = engine.images ? volumes_open(engine.depot, error) : NULL;
    engine.templates = engine.volumes ? templates_open(engine.depot, error) : NULL;
    engine.seeds = engine.templates ? seeds_open(engine.depot, error) : NULL;
    if (!engine.seeds || !load_all(&engine, SANDBOX_KIND, load_sandbox, error) ||
        !load_all(&engine, SNAPSHOT_KIND, load_snapshot, error))
        return NULL;
    engine.roster = roster_open(&engine, error);
    if (!engine.roster)
        return NULL;
    remove_half_made(&engine);
    engine.spares = spares_new(engine.depot, engine.admission);
    housekeeper_start(&engine);
    main_revive_all(&engine);
    return &engine;
}

static void put_to_rest(void *data, void *context)
{
    /* Never released, so that a request which was already waiting cannot start it again. */
    HeldSandbox *sandbox = sandbox_hold_handle(data, true);
    if (!sandbox || !sandbox->instance)
        return;
    /* The machine ends with the daemon anyway, so a log that fails must not cost its memory too. */
    engine_log(context, "sandbox.suspend", sandbox->name, "intent",
               json_pack("{ss}", "reason", "shutdown"), NULL);
    g_autoptr(GError) error = NULL;
    bool suspended = power_suspend(sandbox, &error);
    if (!suspended) {
        g_message("stopping %s, since it cannot be suspended: %s", sandbox->name, error->message);
        if (!power_stop(sandbox, NULL))
            g_message("cannot record that %s has stopped", sandbox->name);
    }
    engine_log(context, "sandbox.suspend", sandbox->name, suspended ? "ok" : "failed",
               json_pack("{ss}", "reason", "shutdown"), NULL);
}

void engine_shut_down(Engine *engine)
{
    g_mutex_lock(&engine->lock);
    engine->closing = true;
    g_mutex_unlock(&engine->lock);
    spares_drop(engine->spares, NULL);

    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    GThreadPool *workers =
        g_thread_pool_new(put_to_rest, engine, (int)g_get_num_processors(), TRUE, NULL);
    for (unsigned i = 0; i < sandboxes->len; i++)
        g_thread_pool_push(workers, g_ptr_array_index(sandboxes, i), NULL);
    g_thread_pool_free(workers, FALSE, TRUE);
}
