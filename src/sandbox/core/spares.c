#include "sandbox/core/spares.h"

#include "base/lock.h"
#include "crypto/random.h"

#define DEFAULT_COUNT 1
/* Leaves the cores to the sandbox that was just made or saved, for its next commands. */
#define REFILL_DELAY_US (G_USEC_PER_SEC / 2)
#define LIFETIME_US ((int64_t)15 * 60 * G_USEC_PER_SEC)
/* A spare may need its own copy of the saved memory, and a guess is not worth more than this. */
#define SOURCE_MEMORY_MAX ((uint64_t)768 << 20)

typedef struct {
    const Hypervisor *hypervisor;
    Manifest *source; /* NULL while none should be made */
    int64_t last_asked;
    bool stalled;
    GQueue ready;
} Pool;

struct Spares {
    Depot *depot;
    Admission *admission;
    GMutex lock; /* guards all below */
    GCond changed;
    unsigned wanted;
    Pool pools[SPARE_KINDS];
    const Manifest *starting; /* the source of the spare that is on its way */
};

/* Emulated code is slow the first time, so a spare goes through what its sandbox will. */
static bool warm_up(Instance *instance, SpareKind kind, GError **error)
{
    Channel *channel = machine_channel(instance->machine);
    if (kind == SPARE_FOR_REWIND) {
        channel_rehearse(channel);
        return true;
    }
    g_autofree char *machine_id = random_hex(16);
    if (!instance_wake(instance, "spare", machine_id, error))
        return false;
    channel_warm_up(channel);
    return true;
}

static Instance *start_one(Spares *spares, SpareKind kind, const Hypervisor *hypervisor,
                           const Manifest *source)
{
    if (chain_size(source->memory) > SOURCE_MEMORY_MAX)
        return NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(Disk) disk = disk_new(spares->depot, source->disk);
    RestoreOptions options = { hypervisor, source, source->image, disk,
                               .many = kind == SPARES_FOR_CREATE };
    Instance *instance = instance_start(spares->admission, &options, false, &error);
    /* Paused, it costs no CPU, and the timers of a checkpoint's processes do not run out. */
    if (instance && warm_up(instance, kind, &error) && machine_pause(instance->machine, &error))
        return instance;
    g_message("no spare was started: %s", error->message);
    instance_free(instance);
    disk_remove(disk);
    return NULL;
}

/* The static functions below need the lock. */
static unsigned size_of(const Spares *spares, SpareKind kind)
{
    return kind == SPARE_FOR_REWIND ? MIN(spares->wanted, 1) : spares->wanted;
}

static void keep_at_most(Pool *pool, unsigned count)
{
    while (pool->ready.length > count)
        instance_destroy(g_queue_pop_tail(&pool->ready));
}

static void empty(Pool *pool)
{
    keep_at_most(pool, 0);
    g_clear_pointer(&pool->source, manifest_unref);
}

static void add_one(Spares *spares, SpareKind kind)
{
    Pool *pool = &spares->pools[kind];
    g_autoptr(Manifest) source = manifest_ref(pool->source);
    const Hypervisor *hypervisor = pool->hypervisor;
    spares->starting = source;
    g_mutex_unlock(&spares->lock);
    Instance *instance = start_one(spares, kind, hypervisor, source);
    g_mutex_lock(&spares->lock);

    pool->stalled = !instance && source == pool->source;
    if (instance && source == pool->source && pool->ready.length < size_of(spares, kind))
        g_queue_push_tail(&pool->ready, instance);
    else
        instance_destroy(instance);
    spares->starting = NULL;
    g_cond_broadcast(&spares->changed);
}

/* Does what is due for one pool, and returns when to look at it again. */
static int64_t tend(Spares *spares, SpareKind kind)
{
    Pool *pool = &spares->pools[kind];
    bool is_short = pool->ready.length < size_of(spares, kind) && !pool->stalled;
    int64_t due = pool->last_asked + (is_short ? REFILL_DELAY_US : LIFETIME_US);
    if (!pool->source)
        return INT64_MAX;
    if (g_get_monotonic_time() < due)
        return due;
    if (is_short)
        add_one(spares, kind);
    else
        empty(pool);
    return 0;
}

static void *refill(void *data)
{
    Spares *spares = data;
    LOCK_SCOPE(&spares->lock);
    for (;;) {
        int64_t next = g_get_monotonic_time() + LIFETIME_US;
        for (SpareKind kind = 0; kind < SPARE_KINDS; kind++) {
            int64_t due = tend(spares, kind);
            next = MIN(next, due);
        }
        g_cond_wait_until(&spares->changed, &spares->lock, next);
    }
    return NULL;
}

/* NULL waits for any. */
static void await_start(Spares *spares, const Manifest *source)
{
    while (spares->starting && (!source || spares->starting == source))
        g_cond_wait(&spares->changed, &spares->lock);
}

static Instance *pop_ready(Spares *spares, const Manifest *source)
{
    LOCK_SCOPE(&spares->lock);
    for (Pool *pool = spares->pools; pool < spares->pools + SPARE_KINDS; pool++) {
        if (pool->source != source)
            continue;
        /* One that is on its way is nearer than a new one. Holding back the next ends the wait. */
        pool->last_asked = g_get_monotonic_time();
        if (g_queue_is_empty(&pool->ready))
            await_start(spares, source);
        g_cond_broadcast(&spares->changed);
        return pool->source == source ? g_queue_pop_head(&pool->ready) : NULL;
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

void spares_expect(Spares *spares, SpareKind kind, const Hypervisor *hypervisor, Manifest *source)
{
    LOCK_SCOPE(&spares->lock);
    Pool *pool = &spares->pools[kind];
    if (source != pool->source) {
        empty(pool);
        pool->source = manifest_ref(source);
    }
    pool->hypervisor = hypervisor;
    pool->last_asked = g_get_monotonic_time();
    pool->stalled = false;
    g_cond_broadcast(&spares->changed);
}

Instance *spares_take(Spares *spares, const Manifest *source)
{
    Instance *instance;
    while ((instance = pop_ready(spares, source)) &&
           !(network_link_alive(instance->link) && machine_unpause(instance->machine, NULL)))
        instance_destroy(instance);
    return instance;
}

void spares_drop(Spares *spares, const Manifest *source)
{
    LOCK_SCOPE(&spares->lock);
    for (SpareKind kind = 0; kind < SPARE_KINDS; kind++)
        if (!source || spares->pools[kind].source == source)
            empty(&spares->pools[kind]);
    await_start(spares, source);
}

unsigned spares_ready(Spares *spares, SpareKind kind)
{
    LOCK_SCOPE(&spares->lock);
    return spares->pools[kind].ready.length;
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
    for (SpareKind kind = 0; kind < SPARE_KINDS; kind++) {
        spares->pools[kind].stalled = false;
        keep_at_most(&spares->pools[kind], size_of(spares, kind));
    }
    g_cond_broadcast(&spares->changed);
    if (wanted == 0)
        await_start(spares, NULL);
    return true;
}
