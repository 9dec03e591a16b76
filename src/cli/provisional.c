#include "cli/provisional.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/print.h"

#define QUIET_SECONDS 3

static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };

static struct {
    GMutex lock; /* held while the daemon makes a sandbox whose name we may not know yet */
    GPtrArray *names;
    GThread *watcher;
    sem_t woken;
    gint answered; /* atomic: the daemon has answered the first request */
    struct sigaction before[G_N_ELEMENTS(signals)];
} state;

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    int saved = errno;
    caught = number;
    /* Whoever read our messages may have gone too, and that must not cut the clean-up short. */
    signal(SIGPIPE, SIG_IGN);
    sem_post(&state.woken);
    errno = saved;
}

static void remove_all(void)
{
    g_autoptr(json_t) args = json_pack("{s:b, s:b}", "force", true, "clean_up", true);
    for (size_t i = 0; i < state.names->len; i++) {
        const char *name = state.names->pdata[i];
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) result = client_call_sandbox("DELETE", name, "", args, &error);
        if (!result && !error_is(error, "sandbox.not_found")) {
            print_error(error);
            print_notice("%s was left behind; remove it with `kosa8 rm -f %s`", name, name);
        }
    }
    g_ptr_array_set_size(state.names, 0);
}

static void die_if_interrupted(void)
{
    if (!caught)
        return;
    remove_all();
    /* By the signal itself, so that a shell's loop stops too. */
    signal(caught, SIG_DFL);
    raise(caught);
    _exit(128 + caught);
}

/* A person should not wonder whether we have hung. */
static void wait_until_woken(void)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += QUIET_SECONDS;
    if (sem_clockwait(&state.woken, CLOCK_MONOTONIC, &end) == 0)
        return;
    if (errno == ETIMEDOUT && !g_atomic_int_get(&state.answered) && isatty(STDERR_FILENO))
        print_notice("still working; the first sandbox of each size or image takes the longest");
    while (sem_wait(&state.woken) < 0)
        continue;
}

static void *watch(void *unused)
{
    wait_until_woken();
    if (caught) {
        print_notice("interrupted; removing what was made so far");
        g_mutex_lock(&state.lock);
        die_if_interrupted();
    }
    return NULL;
}

static void begin_watching(void)
{
    state.names = g_ptr_array_new_with_free_func(g_free);
    sem_init(&state.woken, 0, 0);
    state.watcher = g_thread_new("interrupt", watch, NULL);
    struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND };
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        sigaction(signals[i], NULL, &state.before[i]);
        if (state.before[i].sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

static void add_name(const json_t *sandbox)
{
    if (json_get_string(sandbox, "name"))
        g_ptr_array_add(state.names, g_strdup(json_get_string(sandbox, "name")));
}

json_t *provisional_make(const char *path, const json_t *args, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state.lock);
    if (!state.watcher)
        begin_watching();
    json_t *result = client_call("POST", path, args, error);
    g_atomic_int_set(&state.answered, 1);
    const json_t *several = json_object_get(result, "sandboxes");
    for (size_t i = 0; i < json_array_size(several); i++)
        add_name(json_array_get(several, i));
    if (!several)
        add_name(result);
    die_if_interrupted();
    return result;
}

void provisional_keep(const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state.lock);
    die_if_interrupted();
    guint index;
    if (g_ptr_array_find_with_equal_func(state.names, name, g_str_equal, &index))
        g_ptr_array_remove_index(state.names, index);
}

void provisional_discard(void)
{
    if (!state.watcher)
        return;
    g_mutex_lock(&state.lock);
    remove_all();
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaction(signals[i], &state.before[i], NULL);
    die_if_interrupted();
    g_mutex_unlock(&state.lock);

    sem_post(&state.woken);
    g_thread_join(g_steal_pointer(&state.watcher));
    sem_destroy(&state.woken);
    g_clear_pointer(&state.names, g_ptr_array_unref);
}
