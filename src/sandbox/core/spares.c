#include "sandbox/core/spares.h"

#include "base/lock.h"
#include "crypto/random.h"

#define DEFAULT_COUNT 1
/* Leaves the cores to the sandbox that was just made, for its first commands. */
#define REFILL_DELAY_US (G_USEC_PER_SEC / 2)
#define LIFETIME_US ((int64_t)15 * 60 * G_USEC_PER_SEC)

struct Spares {
    Depot *depot;
    Admission *admission;
    GMutex lock; /* guards all below */
    GCond changed;
    unsigned wanted;
    const Hypervisor *hypervisor;
    Manifest *template; /* NULL while none should be made */
    int64_t last_asked;
    bool stalled, starting;
    GQueue ready;
};

static Instance *start_one(Spares *spares, const Hypervisor *hypervisor, const Manifest *template)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Disk) disk = disk_new(spares->depot, template->disk);
    g_autofree char *machine_id = random_hex(16);
    RestoreOptions options = { hypervisor, template, template->image, disk, .many = true };
    Instance *instance = instance_start(spares->admission, &options, false, &error);
    /* Emulated code is slow the first time, so go through what its sandbox will. */
    if (instance && instance_wake(instance, "spare", machine_id, &error)) {
        channel_warm_up(machine_channel(instance->machine));
        return instance;
    }
    g_message("cannot start a spare: %s", error->message);
    instance_free(instance);
    disk_remove(disk);
    return NULL;
}

/* The next three need the lock. */
static void keep_at_most(Spares *spares, unsigned count)
{
    while (spares->ready.length > count)
        instance_destroy(g_queue_pop_tail(&spares->ready));
}

static void forget_template(Spares *spares)
{
    keep_at_most(spares, 0);
    g_clear_pointer(&spares->template, manifest_unref);
}

static void add_one(Spares *spares)
{
    g_autoptr(Manifest) template = manifest_ref(spares->template);
    const Hypervisor *hypervisor = spares->hypervisor;
    spares->starting = true;
    g_mutex_unlock(&spares->lock);
    Instance *instance = start_one(spares, hypervisor, template);
    g_mutex_lock(&spares->lock);

    spares->stalled = !instance;
    if (instance && template == spares->template && spares->ready.length < spares->wanted)
        g_queue_push_tail(&spares->ready, instance);
    else
        instance_destroy(instance);
    spares->starting = false;
    g_cond_broadcast(&spares->changed);
}

static void *refill(void *data)
{
    Spares *spares = data;
    LOCK_SCOPE(&spares->lock);
    for (;;) {
        bool short_of_spares = spares->ready.length < spares->wanted && !spares->stalled;
        int64_t due = spares->last_asked + (short_of_spares ? REFILL_DELAY_US : LIFETIME_US);
        if (!spares->template)
            g_cond_wait(&spares->changed, &spares->lock);
        else if (g_get_monotonic_time() < due)
            g_cond_wait_until(&spares->changed, &spares->lock, due);
        else if (short_of_spares)
            add_one(spares);
        else
            forget_template(spares);
    }
    return NULL;
}

Spares *spares_new(Depot *depot, Admission *admission)
{
    g_autoptr(json_t) setting = store_peek(depot->store, "setting", "spares");
    Spares *spares = g_new0(Spares, 1);
    spares->depot = depot;
    spares->admission = admission;
    spares->wanted = (unsigned)json_get_integer(setting, "count", DEFAULT_COUNT);
    g_thread_unref(g_thread_new("spares", refill, spares));
    return spares;
}

Instance *spares_take(Spares *spares, const Hypervisor *hypervisor, Manifest *template)
{
    LOCK_SCOPE(&spares->lock);
    if (template != spares->template) {
        forget_template(spares);
        spares->template = manifest_ref(template);
    }
    spares->hypervisor = hypervisor;
    spares->last_asked = g_get_monotonic_time();
    spares->stalled = false;
    g_cond_broadcast(&spares->changed);

    Instance *instance;
    while ((instance = g_queue_pop_head(&spares->ready)) && instance_has_ended(instance))
        instance_destroy(instance);
    return instance;
}

void spares_drain(Spares *spares)
{
    LOCK_SCOPE(&spares->lock);
    forget_template(spares);
    while (spares->starting)
        g_cond_wait(&spares->changed, &spares->lock);
}

unsigned spares_ready(Spares *spares)
{
    LOCK_SCOPE(&spares->lock);
    return spares->ready.length;
}

unsigned spares_wanted(Spares *spares)
{
    LOCK_SCOPE(&spares->lock);
    return spares->wanted;
}

bool spares_resize(Spares *spares, unsigned wanted, GError **error)
{
    g_autoptr(json_t) setting = json_pack("{si}", "count", (int)wanted);
    LOCK_SCOPE(&spares->lock);
    if (!store_put(spares->depot->store, "setting", "spares", setting, error))
        return false;
    spares->wanted = wanted;
    spares->stalled = false;
    keep_at_most(spares, wanted);
    g_cond_broadcast(&spares->changed);
    while (spares->starting && wanted == 0)
        g_cond_wait(&spares->changed, &spares->lock);
    return true;
}
