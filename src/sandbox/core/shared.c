/* What all the sandboxes of an engine share. */
#include <sys/eventfd.h>

#include "base/lock.h"
#include "machine/boot.h"
#include "sandbox/core/conformity.h"
#include "sandbox/core/state.h"

bool engine_log(Engine *engine, const char *action, const char *target, const char *status,
                json_t *detail, GError **error)
{
    g_autoptr(json_t) owned = detail;
    AuditEvent event = { "policy", "kosa8d", action, target, status, owned };
    return audit_log_append(engine->audit, &event, NULL, error);
}

Policy *engine_policy(Engine *engine)
{
    return governor_policy(engine->governor);
}

static const Hypervisor *find_hypervisor(Engine *engine, GError **error)
{
    LOCK_SCOPE(&engine->hypervisor_lock);
    if (engine->hypervisor && hypervisor_is_current(engine->hypervisor))
        return engine->hypervisor;
    g_autoptr(Hypervisor) found = boot_choose_hypervisor(engine->depot, error);
    if (!found || !engine_log(engine, found->kvm ? "host.kvm" : "host.emulation", "host", "ok",
                              hypervisor_describe(found), error))
        return NULL;
    /* Machines that the old QEMU runs still refer to it. */
    if (engine->hypervisor)
        engine->retired_hypervisors =
            g_slist_prepend(engine->retired_hypervisors, engine->hypervisor);
    g_atomic_pointer_set(&engine->hypervisor, found);
    return g_steal_pointer(&found);
}

const Hypervisor *engine_hypervisor(Engine *engine, GError **error)
{
    const Hypervisor *hypervisor = find_hypervisor(engine, error);
    return hypervisor && conformity_check_hypervisor(engine, hypervisor, error) ? hypervisor : NULL;
}

void engine_ring(Engine *engine)
{
    eventfd_write(engine->bell, 1);
}

uint64_t engine_collect(Engine *engine)
{
    merger_forget_unused(engine->depot->merger);
    uint64_t size = layer_store_collect(engine->depot->layers, false);
    shredder_run(layer_store_shredder(engine->depot->layers), NULL);
    return size;
}

/* Both sandboxes and snapshots are counted boxes. */
static GPtrArray *values_of(Engine *engine, GTree *tree, GDestroyNotify unref)
{
    LOCK_SCOPE(&engine->lock);
    GPtrArray *values = g_ptr_array_new_with_free_func(unref);
    for (GTreeNode *node = g_tree_node_first(tree); node; node = g_tree_node_next(node))
        g_ptr_array_add(values, g_atomic_rc_box_acquire(g_tree_node_value(node)));
    return values;
}

GPtrArray *engine_sandboxes(Engine *engine)
{
    return values_of(engine, engine->sandboxes, (GDestroyNotify)sandbox_unref);
}

GPtrArray *engine_snapshots(Engine *engine)
{
    return values_of(engine, engine->snapshots, (GDestroyNotify)snapshot_unref);
}

GPtrArray *engine_visible_sandboxes(Engine *engine)
{
    GPtrArray *sandboxes = engine_sandboxes(engine);
    for (unsigned i = sandboxes->len; i-- > 0;)
        if (!sandbox_is_visible(g_ptr_array_index(sandboxes, i)))
            g_ptr_array_remove_index(sandboxes, i);
    return sandboxes;
}

GPtrArray *engine_visible_snapshots(Engine *engine)
{
    GPtrArray *snapshots = engine_snapshots(engine);
    for (unsigned i = snapshots->len; i-- > 0;)
        if (!profile_is_visible(((Snapshot *)g_ptr_array_index(snapshots, i))->profile))
            g_ptr_array_remove_index(snapshots, i);
    return snapshots;
}

Snapshot *engine_find_snapshot(Engine *engine, const char *name, GError **error)
{
    LOCK_SCOPE(&engine->lock);
    Snapshot *snapshot = g_tree_lookup(engine->snapshots, name);
    if (snapshot && profile_is_visible(snapshot->profile))
        return snapshot_check_pin(snapshot, error) ? snapshot_ref(snapshot) : NULL;
    return fail_null(error, "snapshot.not_found",
                     "there is no snapshot named '%.80s'\nRun `kosa8 snapshot ls` to see them.",
                     name);
}
