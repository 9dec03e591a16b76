#include "sandbox/time_travel/snapshots.h"

#include "base/lock.h"
#include "base/text.h"
#include "crypto/random.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/core/seal.h"
#include "sandbox/core/wipe.h"
#include "sandbox/operations.h"
#include "sandbox/rules.h"
#include "sandbox/time_travel/moment.h"

#define SNAPSHOTS_MAX 4096
#define MADE_UP_SUFFIX_SIZE 3

static json_t *describe_snapshot(const Snapshot *snapshot)
{
    g_autofree char *created = text_format_time(snapshot->created);
    g_autoptr(Chain) layers = snapshot_layers(snapshot);
    return json_pack("{ss ss? ss ss sI sb sb ss?}", "name", snapshot->name, "lineage",
                     json_get_string(snapshot->profile, "lineage"), "sandbox", snapshot->sandbox,
                     "created", created, "size", (json_int_t)chain_size(layers), "sealed",
                     snapshot->seal != NULL, "encrypted", at_rest_encrypts(snapshot->profile),
                     "classification", json_get_string(snapshot->profile, "classification"));
}

static bool check_name_locked(Engine *engine, const char *name, GError **error)
{
    if (g_tree_lookup(engine->snapshots, name))
        return fail(error, "snapshot.exists",
                    "there already is a snapshot named %s\nChoose another name, or run `kosa8 "
                    "snapshot rm %s`.",
                    name, name);
    if (g_tree_nnodes(engine->snapshots) >= SNAPSHOTS_MAX)
        return fail(error, "snapshot.busy",
                    "there are %d snapshots already\nRemove some with `kosa8 snapshot rm`.",
                    SNAPSHOTS_MAX);
    return text_check_name("snapshot name", name, error);
}

bool snapshots_check_name(Engine *engine, const char *name, GError **error)
{
    LOCK_SCOPE(&engine->lock);
    return check_name_locked(engine, name, error);
}

/* Puts `replacement` (NULL for nothing) where `expected` (NULL for nothing) is. */
static bool replace(Engine *engine, const char *name, const Snapshot *expected,
                    Snapshot *replacement, GError **error)
{
    g_autoptr(json_t) record = replacement ? snapshot_to_json(replacement) : NULL;
    LOCK_SCOPE(&engine->lock);
    if (!expected && !check_name_locked(engine, name, error))
        return false;
    if (g_tree_lookup(engine->snapshots, name) != expected)
        return fail(error, "snapshot.busy", "snapshot %s has just been changed\nTry again.", name);
    if (!store_put(engine->depot->store, SNAPSHOT_KIND, name, record, error))
        return false;
    if (replacement)
        g_tree_insert(engine->snapshots, g_strdup(name), snapshot_ref(replacement));
    else
        g_tree_remove(engine->snapshots, name);
    return true;
}

json_t *snapshots_add(Engine *engine, Snapshot *snapshot, GError **error)
{
    return replace(engine, snapshot->name, NULL, snapshot, error) ? describe_snapshot(snapshot)
                                                                  : NULL;
}

static char *make_up_name(const char *sandbox)
{
    g_autofree char *suffix = random_hex(MADE_UP_SUFFIX_SIZE);
    return g_strdup_printf("%.*s-%s", NAME_MAX_LENGTH - 1 - (int)strlen(suffix), sandbox, suffix);
}

json_t *snapshot_create(Engine *engine, const char *unused, const json_t *args, GError **error)
{
    static const Field fields[] = { { "sandbox", FIELD_STRING, true },
                                    { "name", FIELD_STRING },
                                    { "seal", FIELD_BOOLEAN },
                                    { "encrypt", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox =
        sandbox_hold_for(engine, json_get_string(args, "sandbox"), args, fields, error);
    if (!sandbox)
        return NULL;
    Capture capture = { .sync = true, .encrypt = json_get_bool(args, "encrypt") };
    const char *chosen = json_get_string(args, "name");
    g_autofree char *name = chosen ? g_strdup(chosen) : make_up_name(sandbox->name);
    g_autoptr(Snapshot) snapshot = snapshots_check_name(engine, name, error)
                                       ? moment_take_whole(sandbox, capture, error)
                                       : NULL;
    if (!snapshot)
        return NULL;
    snapshot->name = g_steal_pointer(&name);
    if ((json_get_bool(args, "seal") || at_rest_requires_seals(engine)) &&
        !seal_and_record(engine, snapshot, error))
        return NULL;
    return snapshots_add(engine, snapshot, error);
}

json_t *snapshot_list(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(GPtrArray) snapshots = engine_visible_snapshots(engine);
    json_t *list = json_array();
    for (unsigned i = 0; i < snapshots->len; i++)
        json_array_append_new(list, describe_snapshot(g_ptr_array_index(snapshots, i)));
    return json_pack("{so}", "snapshots", list);
}

/* Sets *ret_wiped, unless that is NULL, for wipe_finish(). */
static bool forget(Engine *engine, const char *name, bool force, json_t **ret_wiped, json_t *result,
                   GError **error)
{
    g_autoptr(Snapshot) snapshot = engine_find_snapshot(engine, name, error);
    if (snapshot && snapshot->seal && !force)
        return fail(error, "snapshot.conflict",
                    "snapshot %s is sealed\nRun `kosa8 snapshot rm -f %s` to remove it.", name,
                    name);
    if (snapshot && ret_wiped &&
        !(*ret_wiped =
              wipe_begin(engine, snapshot->profile, at_rest_snapshot_layers(snapshot), error)))
        return false;
    return snapshot && replace(engine, name, snapshot, NULL, error) &&
           (!ret_wiped || rules_wipe_history(engine, snapshot->profile, result, error));
}

json_t *snapshot_remove(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "force", FIELD_BOOLEAN }, { "wipe", FIELD_BOOLEAN }, { 0 } };
    g_autoptr(json_t) wiped = NULL;
    g_autoptr(json_t) result = json_pack("{ss}", "name", name);
    if (!json_check_fields(args, fields, error) ||
        !forget(engine, name, json_get_bool(args, "force"),
                json_get_bool(args, "wipe") ? &wiped : NULL, result, error))
        return NULL;
    engine_collect(engine);
    return !wiped || wipe_finish(engine, wiped, NULL, result, error) ? g_steal_pointer(&result)
                                                                     : NULL;
}

json_t *snapshot_seal(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Snapshot) snapshot = engine_find_snapshot(engine, name, error);
    if (!snapshot)
        return NULL;
    g_autoptr(Chain) layers = snapshot_layers(snapshot);
    g_autoptr(Snapshot) sealed = snapshot_copy(snapshot);
    /* Sealing again must not bless a change made since the first seal. */
    if (!snapshot_check_seal(snapshot, engine->home, error) || !chain_verify(layers, error) ||
        !seal_and_record(engine, sealed, error) || !replace(engine, name, snapshot, sealed, error))
        return NULL;
    return describe_snapshot(sealed);
}

json_t *sandbox_restore(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "snapshot", FIELD_STRING, true },
                                    { "keep_secrets", FIELD_BOOLEAN },
                                    { "disk_only", FIELD_BOOLEAN },
                                    { "protect_work", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    g_autoptr(Snapshot) snapshot =
        sandbox ? engine_find_snapshot(engine, json_get_string(args, "snapshot"), error) : NULL;
    return snapshot && at_rest_check_snapshot(engine, snapshot, error)
               ? moment_return_to(sandbox, snapshot, args, !json_get_bool(args, "keep_secrets"),
                                  error)
               : NULL;
}
