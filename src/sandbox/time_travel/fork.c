/* Forking: one capture, and many sandboxes restored from it. */
#include "base/text.h"
#include "sandbox/core/classification.h"
#include "sandbox/lifecycle/brood.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/operations.h"
#include "sandbox/rules.h"
#include "sandbox/time_travel/moment.h"

#define CLONES_MAX 128
#define SUFFIX_MAX_LENGTH 6
#define CLONES_AT_ONCE_PER_CORE 2

typedef struct {
    const Snapshot *source;
    GError *error; /* the first; set atomically */
} Cloning;

/* Names them PARENT-1, PARENT-2 and so on, passing over names that are taken. */
static bool add_clones(Brood *brood, HeldSandbox *parent, unsigned count, const char *level,
                       GError **error)
{
    g_autoptr(json_t) network = network_settings(parent->network);
    for (unsigned number = 1; brood->members->len < count; number++) {
        g_autoptr(Record) record = record_new(json_deep_copy(parent->record->profile));
        record->parent = g_strdup(parent->name);
        rules_note_ancestor(record->profile, parent->record->id);
        record->expires = parent->record->expires;
        if (level)
            json_object_set_new(record->profile, "classification", json_string(level));
        g_autofree char *name =
            g_strdup_printf("%.*s-%u", NAME_MAX_LENGTH - SUFFIX_MAX_LENGTH, parent->name, number);
        g_autoptr(GError) problem = NULL;
        if (!brood_add(brood, name, record, network, NULL, &problem) &&
            !error_is(problem, "sandbox.exists")) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
    }
    return true;
}

/* The forking thread holds the clone's lock, and does nothing with it until this returns. */
static void start_clone(void *data, void *context)
{
    HeldSandbox *clone = data;
    Cloning *cloning = context;
    if (g_atomic_pointer_get(&cloning->error))
        return;
    g_autoptr(Record) record = record_copy(clone->record);
    PowerOn how = { cloning->source->manifest, .many = true, .snapshot = cloning->source };
    GError *error = NULL;
    if (!power_on(clone, record, &how, &error) &&
        !g_atomic_pointer_compare_and_exchange(&cloning->error, NULL, error))
        g_error_free(error);
}

static bool start_clones(Brood *brood, const Snapshot *source, GError **error)
{
    Cloning cloning = { source };
    int at_once = (int)MIN(brood->members->len, CLONES_AT_ONCE_PER_CORE * g_get_num_processors());
    GThreadPool *workers = g_thread_pool_new(start_clone, &cloning, at_once, TRUE, NULL);
    for (unsigned i = 0; i < brood->members->len; i++)
        g_thread_pool_push(workers, g_ptr_array_index(brood->members, i), NULL);
    g_thread_pool_free(workers, FALSE, TRUE);
    if (!cloning.error)
        return true;
    g_propagate_prefixed_error(error, cloning.error, "no clone was made: ");
    return false;
}

/* The parent is held only for this part. *ret_dropped says whether the clones lack its secrets. */
static Snapshot *prepare(Brood *brood, const char *name, const json_t *args, bool *ret_dropped,
                         GError **error)
{
    static const Field fields[] = { { "count", FIELD_INTEGER, true },
                                    { "keep_secrets", FIELD_BOOLEAN },
                                    { "classification", FIELD_STRING },
                                    { "temporary", FIELD_BOOLEAN }, /* for the gate */
                                    { "purpose", FIELD_OBJECT },    /* for the approvers */
                                    { 0 } };
    g_autoptr(HeldSandbox) parent = sandbox_hold_for(brood->engine, name, args, fields, error);
    if (!parent)
        return NULL;
    int64_t count = json_get_integer(args, "count", 0);
    if (count < 1 || count > CLONES_MAX)
        return fail_null(error, "request.invalid",
                         "cannot make %" G_GINT64_FORMAT " clones\nGive -n from 1 to %d.", count,
                         CLONES_MAX);
    const Record *record = parent->record;
    const char *level = json_get_string(args, "classification");
    if (!classification_check_change(
            brood->engine, json_get_string(record->profile, "classification"), level, error) ||
        !admission_check_memory(brood->engine->admission,
                                (MemoryNeed){ (unsigned)count, record->shape.memory }, error) ||
        !add_clones(brood, parent, (unsigned)count, level, error))
        return NULL;

    for (unsigned i = 0; i < brood->members->len; i++) {
        if (!roster_inherit(g_ptr_array_index(brood->members, i), parent, error))
            return NULL;
        Network *network = sandbox_network(g_ptr_array_index(brood->members, i));
        /* Dropping spares the password of a company's proxy, without which nothing gets out. */
        network_copy_secrets(network, parent->network);
        if (!json_get_bool(args, "keep_secrets"))
            *ret_dropped = network_drop_secrets(network) > 0;
    }
    return moment_take_whole(parent, (Capture){ 0 }, error);
}

json_t *sandbox_fork(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Brood) brood = brood_new(engine);
    bool dropped = false;
    g_autoptr(Snapshot) source = prepare(brood, name, args, &dropped, error);
    if (!source || !start_clones(brood, source, error) || !brood_publish(brood, error))
        return NULL;

    json_t *clones = json_array();
    for (unsigned i = 0; i < brood->members->len; i++)
        json_array_append_new(clones, sandbox_describe(g_ptr_array_index(brood->members, i)));
    json_t *result = json_pack("{so}", "sandboxes", clones);
    if (dropped)
        add_notice(result,
                   "The secrets of %s were dropped from its clones. To pass them on, fork "
                   "with --keep-secrets.",
                   name);
    return result;
}
