/* GLib builds its locks and counts from futexes and atomics that TSan cannot see. These stand in
 * front of the ones that we use, and tell TSan the order that each really gives. */
#include <dlfcn.h>
#include <glib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __tsan_acquire(void *address);
void __tsan_release(void *address);
const char *__tsan_default_suppressions(void);

/* GLib frees a pool, and a queue's links, under locks that never pass through these functions. */
const char *__tsan_default_suppressions(void)
{
    return "race:g_thread_pool_free\nrace:g_queue_pop_tail\n";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *found;                                                                        \
        if (!__atomic_load_n(&found, __ATOMIC_RELAXED))                                            \
            __atomic_store_n(&found, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);                   \
        (__typeof__(&(name)))__atomic_load_n(&found, __ATOMIC_RELAXED);                            \
    })

/* The first error makes a lock. */
__attribute__((constructor)) static void make_first_error(void)
{
    g_error_free(g_error_new_literal(G_FILE_ERROR, 0, ""));
}

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex *mutex)
{
    gboolean taken = REAL(g_mutex_trylock)(mutex);
    if (taken)
        __tsan_acquire(mutex);
    return taken;
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_cond_wait)(cond, mutex);
    __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    __tsan_release(mutex);
    gboolean woken = REAL(g_cond_wait_until)(cond, mutex, end_time);
    __tsan_acquire(mutex);
    return woken;
}

gpointer g_once_impl(GOnce *once, GThreadFunc func, gpointer arg)
{
    static GMutex lock;
    g_mutex_lock(&lock);
    gpointer value = REAL(g_once_impl)(once, func, arg);
    __tsan_release((void *)&once->status);
    g_mutex_unlock(&lock);
    return value;
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    __tsan_release(queue);
    REAL(g_async_queue_push)(queue, data);
}

gpointer g_async_queue_pop(GAsyncQueue *queue)
{
    gpointer data = REAL(g_async_queue_pop)(queue);
    __tsan_acquire(queue);
    return data;
}

/* A pool's jobs come after their push, and before the pool's end. */
typedef struct {
    GFunc func;
    gpointer user_data;
} Work;

static void do_work(gpointer data, gpointer context)
{
    __tsan_acquire(context);
    Work *work = context;
    work->func(data, work->user_data);
    __tsan_release(&work->user_data);
}

GThreadPool *g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                               GError **error)
{
    Work *work = g_memdup2(&(Work){ func, user_data }, sizeof(Work));
    return REAL(g_thread_pool_new)(do_work, work, max_threads, exclusive, error);
}

gboolean g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
    __tsan_release(pool->user_data);
    return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
    Work *work = pool->user_data;
    REAL(g_thread_pool_free)(pool, immediate, wait_);
    __tsan_acquire(&work->user_data);
}

/* Whoever drops the last reference comes after all who dropped one. */
gboolean g_atomic_ref_count_dec(gatomicrefcount *arc)
{
    __tsan_release((void *)arc);
    gboolean last = REAL(g_atomic_ref_count_dec)(arc);
    if (last)
        __tsan_acquire((void *)arc);
    return last;
}

static _Thread_local GDestroyNotify clearing;

static void clear_last(gpointer block)
{
    __tsan_acquire(block);
    if (clearing)
        clearing(block);
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    __tsan_release(mem_block);
    clearing = clear_func;
    REAL(g_atomic_rc_box_release_full)(mem_block, clear_last);
}

/* GLib has one lock for these two. */
static GMutex quarks;

GQuark g_quark_from_string(const gchar *string)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quarks);
    return REAL(g_quark_from_string)(string);
}

const gchar *g_intern_string(const gchar *string)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quarks);
    return REAL(g_intern_string)(string);
}

/* GLib fills in the name once, and each later caller waits for that. */
const gchar *g_get_host_name(void)
{
    static GMutex lock;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return REAL(g_get_host_name)();
}
