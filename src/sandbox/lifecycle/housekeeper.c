#include "sandbox/lifecycle/housekeeper.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/lock.h"
#include "sandbox/lifecycle/disk_growth.h"
#include "sandbox/lifecycle/expiry.h"

#define BUSY_RETRY_MS 200
#define FAILURE_RETRY_MS 10000
#define EXPIRIES_AT_ONCE 4
/* A time to live follows the wall clock, which moves while the host sleeps; poll() does not. */
#define EXPIRY_RECHECK_MS 60000
/* Collecting a little later keeps it off the path of the command that freed the layers. */
#define COLLECT_DELAY_MS 1000
#define IDLE_RAM_FILE_SECONDS 300

typedef struct {
    Engine *engine;
    GArray *watched;     /* of struct pollfd: the bell, then the channels */
    GPtrArray *channels; /* keeps those descriptors open */
    Deadline wake;
} Round;

static void wake_within(Round *round, int64_t milliseconds)
{
    round->wake = MIN(round->wake, deadline_in(milliseconds));
}

static void clear_away(Round *round, Sandbox *sandbox)
{
    /* Holding it is enough to clear away a machine that has ended. */
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, false);
    if (!held)
        wake_within(round, BUSY_RETRY_MS);
}

static void expire(void *data, void *unused)
{
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, false);
    g_autoptr(GError) error = NULL;
    if (held && !expiry_enforce(held, &error))
        g_message("%s has expired, but stays for now: %s", sandbox->name, error->message);
    sandbox->next_expiry_try = deadline_in(error ? FAILURE_RETRY_MS : BUSY_RETRY_MS);
    engine_ring(sandbox->engine);
}

/* Expiry waits for the guest, so it is done aside, where a silent one holds up nobody else. */
static void begin_expiry(Round *round, Sandbox *sandbox)
{
    static GThreadPool *workers;
    Deadline next_try = sandbox->next_expiry_try;
    if (deadline_left(next_try) != 0) {
        round->wake = MIN(round->wake, next_try);
        return;
    }
    if (!workers)
        workers = g_thread_pool_new(expire, NULL, EXPIRIES_AT_ONCE, FALSE, NULL);
    sandbox->next_expiry_try = DEADLINE_NEVER;
    g_thread_pool_push(workers, sandbox_ref(sandbox), NULL);
}

static void visit(Round *round, Sandbox *sandbox)
{
    Deadline next_look = habits_follow(sandbox);
    Deadline next_limit = disk_growth_limit(sandbox);
    round->wake = MIN(round->wake, MIN(next_look, next_limit));

    g_mutex_lock(&sandbox->lock);
    g_autoptr(Channel) channel = sandbox->channel ? channel_ref(sandbox->channel) : NULL;
    int64_t expires = sandbox->record->expires;
    g_mutex_unlock(&sandbox->lock);

    int64_t left_ms = (expires - g_get_real_time()) / 1000 + 1;
    bool ended = channel && fd_wait(channel_end_fd(channel), 0, deadline_in(0));
    if (ended)
        clear_away(round, sandbox);
    if (expires && expires <= g_get_real_time())
        begin_expiry(round, sandbox);
    if (expires && left_ms > 0)
        wake_within(round, MIN(left_ms, EXPIRY_RECHECK_MS));
    if (channel && !ended) {
        struct pollfd end = { .fd = channel_end_fd(channel) };
        g_array_append_val(round->watched, end);
        g_ptr_array_add(round->channels, g_steal_pointer(&channel));
    }
}

/* Returns whether the bell rang. */
static bool run_round(Engine *engine, Deadline wake)
{
    g_autoptr(GArray) watched = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
    g_autoptr(GPtrArray) channels = g_ptr_array_new_with_free_func((GDestroyNotify)channel_unref);
    Round round = { engine, watched, channels, wake };
    struct pollfd bell = { .fd = engine->bell, .events = POLLIN };
    g_array_append_val(watched, bell);

    GPtrArray *sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++)
        visit(&round, g_ptr_array_index(sandboxes, i));
    g_ptr_array_unref(sandboxes);
    if (ram_cache_trim(engine->depot->ram, IDLE_RAM_FILE_SECONDS))
        wake_within(&round, (int64_t)IDLE_RAM_FILE_SECONDS * 1000);

    poll((struct pollfd *)(void *)watched->data, watched->len, deadline_left(round.wake));
    eventfd_t rings;
    return eventfd_read(engine->bell, &rings) == 0;
}

static void *keep_house(void *data)
{
    Engine *engine = data;
    for (Deadline collect = deadline_in(0);;) {
        if (deadline_left(collect) == 0) {
            engine_collect(engine);
            /* A burst of work leaves the allocator holding memory that an idle daemon does not
             * need. */
            malloc_trim(0);
            collect = DEADLINE_NEVER;
        }
        if (run_round(engine, collect))
            collect = MIN(collect, deadline_in(COLLECT_DELAY_MS));
    }
    return NULL;
}

void housekeeper_start(Engine *engine)
{
    layer_store_watch(engine->depot->layers, (GDestroyNotify)engine_ring, engine);
    g_thread_unref(g_thread_new("housekeeper", keep_house, engine));
}
