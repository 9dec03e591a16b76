#include "sandbox/lifecycle/brood.h"

#include "base/lock.h"
#include "base/text.h"
#include "sandbox/core/conformity.h"
#include "sandbox/events.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/rules.h"

#define SANDBOXES_MAX 4096

Brood *brood_new(Engine *engine)
{
    Brood *brood = g_new(Brood, 1);
    *brood = (Brood){ engine, g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_release) };
    return brood;
}

void brood_free(Brood *brood)
{
    Engine *engine = brood->engine;
    for (unsigned i = 0; !brood->published && i < brood->members->len; i++) {
        HeldSandbox *member = g_ptr_array_index(brood->members, i);
        power_erase(member);
        LOCK_SCOPE(&engine->lock);
        g_hash_table_remove(engine->reserved, member->name);
    }
    for (unsigned i = 0; brood->published && i < brood->members->len; i++) {
        /* A policy that came meanwhile did not find it. */
        rules_catch_up(g_ptr_array_index(brood->members, i));
        events_publish(g_ptr_array_index(brood->members, i), "create", NULL);
    }
    g_ptr_array_unref(brood->members);
    g_free(brood);
    engine_ring(engine);
}

static bool check_open(const Engine *engine, GError **error)
{
    return !engine->closing ||
           fail(error, "daemon.busy", "the daemon is stopping\nTry again in a moment.");
}

static bool reserve(Engine *engine, const char *name, GError **error)
{
    LOCK_SCOPE(&engine->lock);
    if (g_tree_lookup(engine->sandboxes, name) || g_hash_table_contains(engine->reserved, name))
        return fail(
            error, "sandbox.exists",
            "there already is a sandbox named %s\nChoose another name, or run `kosa8 rm %s`.", name,
            name);
    if (g_tree_nnodes(engine->sandboxes) + g_hash_table_size(engine->reserved) >= SANDBOXES_MAX)
        return fail(error, "sandbox.busy",
                    "there are %d sandboxes already\nRemove some with `kosa8 rm`.", SANDBOXES_MAX);
    return check_open(engine, error) && g_hash_table_add(engine->reserved, g_strdup(name));
}

HeldSandbox *brood_add(Brood *brood, const char *name, Record *record, const json_t *network,
                       const json_t *ports, GError **error)
{
    if (!text_check_name("sandbox name", name, error) ||
        !conformity_admit(brood->engine, record->profile, network, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = sandbox_new(brood->engine, name, record, network, ports, error);
    if (!sandbox || !reserve(brood->engine, name, error))
        return NULL;
    g_mutex_lock(&sandbox->operation);
    g_ptr_array_add(brood->members, sandbox);
    return g_steal_pointer(&sandbox);
}

bool brood_publish(Brood *brood, GError **error)
{
    Engine *engine = brood->engine;
    g_autoptr(json_t) records = json_object();
    for (unsigned i = 0; i < brood->members->len; i++) {
        HeldSandbox *member = g_ptr_array_index(brood->members, i);
        if (member->instance && instance_has_ended(member->instance))
            return fail(error, "machine.failed",
                        "the machine of %s ended as it started\nTry again.", member->name);
        json_object_set_new(records, member->name, sandbox_to_json(member, member->record));
    }
    LOCK_SCOPE(&engine->lock);
    if (!check_open(engine, error) ||
        !store_put_all(engine->depot->store, SANDBOX_KIND, records, error))
        return false;
    for (unsigned i = 0; i < brood->members->len; i++) {
        HeldSandbox *member = g_ptr_array_index(brood->members, i);
        LOCK_SCOPE(&member->lock);
        member->stored = true;
        g_tree_insert(engine->sandboxes, member->name, sandbox_ref(member));
        g_hash_table_remove(engine->reserved, member->name);
    }
    brood->published = true;
    return true;
}
