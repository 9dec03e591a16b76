/* A container's health check. The defaults and the rules are Docker's. */
#include <poll.h>
#include <signal.h>

#include "base/lock.h"
#include "sandbox/events.h"
#include "sandbox/main/state.h"

#define DEFAULT_INTERVAL_MS 30000
#define DEFAULT_START_INTERVAL_MS 5000
#define DEFAULT_RETRIES 3
#define MAX_PROBES_KEPT 5
#define MAX_PROBE_OUTPUT 4096
#define PROBE_FAILED (-1)

static int64_t setting(const MainProcess *main, const char *key, int64_t fallback)
{
    int64_t value = json_get_integer(json_object_get(main->settings, "health"), key, 0);
    return value ? value : fallback;
}

static int probe(MainRun *run, GString *output)
{
    MainProcess *main = run->sandbox->main;
    const json_t *health = json_object_get(main->settings, "health");
    g_autoptr(ChannelStream) stream = main_start_command(run, health, (ChannelCommand){ 0 }, NULL);
    Deadline deadline = deadline_in(setting(main, "timeout_ms", DEFAULT_INTERVAL_MS));
    while (stream && deadline_left(deadline) != 0) {
        char part[MAX_PROBE_OUTPUT];
        size_t size = 0;
        channel_stream_rearm(stream);
        ChannelEvent event = channel_stream_take(stream, part, sizeof part, &size);
        g_string_append_len(output, part, (gssize)MIN(size, MAX_PROBE_OUTPUT - output->len));
        ChannelExit end;
        if (event == CHANNEL_END && !channel_stream_finish(stream, 0, &end, NULL))
            return PROBE_FAILED;
        if (event == CHANNEL_END) {
            g_string_append(output, output->len ? "" : end.message);
            return end.status;
        }
        if (event == CHANNEL_NOTHING && !fd_wait(channel_stream_fd(stream), POLLIN, deadline))
            break;
    }
    if (stream)
        channel_stream_signal(stream, SIGKILL);
    g_string_assign(output, "the health check did not end in time");
    return PROBE_FAILED;
}

static bool is_starting(const MainProcess *main)
{
    return g_str_equal(main->health, "starting") &&
           g_get_real_time() - main->started < setting(main, "start_period_ms", 0) * 1000;
}

/* False once the run is over. */
static bool await_turn(MainRun *run)
{
    MainProcess *main = run->sandbox->main;
    LOCK_SCOPE(&main->lock);
    do {
        int64_t pause_ms = is_starting(main)
                               ? setting(main, "start_interval_ms", DEFAULT_START_INTERVAL_MS)
                               : setting(main, "interval_ms", DEFAULT_INTERVAL_MS);
        gint64 end = g_get_monotonic_time() + pause_ms * G_TIME_SPAN_MILLISECOND;
        while (main->run == run && g_cond_wait_until(&main->changed, &main->lock, end))
            continue;
    } while (main->run == run && main->paused);
    return main->run == run;
}

/* The new verdict, or NULL if it stands. */
static const char *judge(MainRun *run, int64_t start, int status, const GString *output)
{
    MainProcess *main = run->sandbox->main;
    LOCK_SCOPE(&main->lock);
    if (main->run != run || main->paused || channel_stream_is_over(run->stream))
        return NULL;
    g_autofree char *text = g_utf8_make_valid(output->str, (gssize)output->len);
    json_array_append_new(main->probes, json_pack("{sI sI si ss}", "started_us", (json_int_t)start,
                                                  "finished_us", (json_int_t)g_get_real_time(),
                                                  "exit_code", status, "output", text));
    if (json_array_size(main->probes) > MAX_PROBES_KEPT)
        json_array_remove(main->probes, 0);

    const char *before = main->health;
    main->failing_streak = status == 0 ? 0 : main->failing_streak + !is_starting(main);
    if (status == 0)
        main->health = "healthy";
    else if (main->failing_streak >= setting(main, "retries", DEFAULT_RETRIES))
        main->health = "unhealthy";
    return g_str_equal(before, main->health) ? NULL : main->health;
}

static void *watch(void *data)
{
    g_autoptr(MainRun) run = data;
    while (await_turn(run)) {
        g_autoptr(GString) output = g_string_new(NULL);
        int64_t start = g_get_real_time();
        const char *verdict = judge(run, start, probe(run, output), output);
        if (verdict)
            events_publish(run->sandbox, "health_status", json_pack("{ss}", "health", verdict));
    }
    return NULL;
}

void main_watch_health(MainRun *run)
{
    MainProcess *main = run->sandbox->main;
    if (!json_is_object(json_object_get(main->settings, "health")))
        return;
    LOCK_SCOPE(&main->lock);
    main->health = "starting";
    main->failing_streak = 0;
    g_thread_unref(g_thread_new("health", watch, main_run_ref(run)));
}
