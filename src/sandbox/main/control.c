/* What a person can ask of a main process. */
#include <signal.h>

#include "base/lock.h"
#include "sandbox/events.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/main/state.h"

#define DEFAULT_STOP_TIMEOUT_MS 10000
#define MAX_STOP_TIMEOUT_MS ((int64_t)366 * 86400 * 1000)
/* How long the guest has to confirm a kill, before it loses its machine. */
#define KILL_TIMEOUT_MS 5000

static const Field stop_fields[] = { { "signal", FIELD_INTEGER },
                                     { "timeout_ms", FIELD_INTEGER },
                                     { 0 } };

static bool check_running(const HeldSandbox *sandbox, GError **error)
{
    const MainRun *run = sandbox->main->run;
    return (run && run->stream && sandbox->instance) ||
           fail(error, "main.conflict", "container %s is not running\nStart it first.",
                sandbox->name);
}

static bool check_signal(int64_t number, GError **error)
{
    return (number > 0 && number < NSIG) ||
           fail(error, "request.invalid", "a signal is a number from 1 to %d", NSIG - 1);
}

static bool set_paused(HeldSandbox *sandbox, bool paused, GError **error)
{
    MainProcess *main = sandbox->main;
    if (!main_run_tool(sandbox->channel, (const char *[]){ "main-pause", paused ? "1" : "0", NULL },
                       error))
        return false;
    events_publish(sandbox, paused ? "pause" : "unpause", NULL);
    LOCK_SCOPE(&main->lock);
    main->paused = paused;
    return true;
}

static bool await_exit(MainProcess *main, uint64_t exits, int64_t timeout_ms)
{
    gint64 end = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
    LOCK_SCOPE(&main->lock);
    while (main->exits == exits && main->run && g_cond_wait_until(&main->changed, &main->lock, end))
        continue;
    return main->exits != exits || !main->run;
}

/* Sends the signal to the run that had seen `exits` exits, or with 0 takes its machine away. */
static void strike(Sandbox *sandbox, uint64_t exits, int number)
{
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, true);
    g_autoptr(GError) error = NULL;
    if (!held || held->main->exits != exits)
        return;
    if (number && check_running(held, NULL)) {
        events_publish(held, "kill", json_pack("{si}", "signal", number));
        channel_stream_signal(held->main->run->stream, number);
    } else if (!power_stop(held, &error)) {
        g_message("cannot record that %s has stopped: %s", held->name, error->message);
    }
}

/* Returns whether it runs. Once it has exited, it stays down. */
static bool forbid_restart(HeldSandbox *sandbox, bool keep)
{
    MainProcess *main = sandbox->main;
    LOCK_SCOPE(&main->lock);
    main->stay_down = true;
    main->keep = keep;
    main->status = main->status == MAIN_RESTARTING ? MAIN_EXITED : main->status;
    g_cond_broadcast(&main->changed);
    return main->status == MAIN_RUNNING;
}

static json_t *stop(Engine *engine, const char *name, const json_t *args, bool keep, GError **error)
{
    g_autoptr(HeldSandbox) held = main_hold(engine, name, args, stop_fields, error);
    if (!held)
        return NULL;
    MainProcess *main = held->main;
    int64_t number =
        json_get_integer(args, "signal", json_get_integer(main->settings, "stop_signal", SIGTERM));
    int64_t timeout_ms = json_get_integer(
        args, "timeout_ms",
        json_get_integer(main->settings, "stop_timeout_ms", DEFAULT_STOP_TIMEOUT_MS));
    if (!check_signal(number, error))
        return NULL;
    if (!forbid_restart(held, keep)) {
        main_save(main);
        return sandbox_describe(held);
    }
    /* Suspended, it could not end in good order. If it cannot be woken, it is stopped anyway. */
    if (!held->instance && main_start(held, false, NULL))
        forbid_restart(held, keep);
    if (main->paused)
        set_paused(held, false, NULL);
    uint64_t exits = main->exits;
    g_autoptr(Sandbox) sandbox = sandbox_ref(held);
    sandbox_release(g_steal_pointer(&held));

    const struct {
        int signal;
        int64_t patience_ms;
    } steps[] = { { (int)number,
                    timeout_ms < 0 ? MAX_STOP_TIMEOUT_MS : MIN(timeout_ms, MAX_STOP_TIMEOUT_MS) },
                  { SIGKILL, KILL_TIMEOUT_MS },
                  { 0, KILL_TIMEOUT_MS } };
    for (size_t i = number == SIGKILL; i < G_N_ELEMENTS(steps); i++) {
        strike(sandbox, exits, steps[i].signal);
        if (await_exit(main, exits, steps[i].patience_ms))
            break;
    }
    /* This waits until one that removes itself has done so. */
    held = sandbox_hold_handle(sandbox, true);
    if (!held)
        return json_pack("{ss}", "name", name);
    events_publish(held, "stop", NULL);
    return sandbox_describe(held);
}

json_t *main_stop(Engine *engine, const char *name, const json_t *args, GError **error)
{
    return stop(engine, name, args, false, error);
}

json_t *main_restart(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(json_t) stopped = stop(engine, name, args, true, error);
    g_autoptr(HeldSandbox) sandbox = stopped ? sandbox_hold(engine, name, error) : NULL;
    if (!sandbox || !main_start(sandbox, false, error))
        return NULL;
    events_publish(sandbox, "restart", NULL);
    return sandbox_describe(sandbox);
}

json_t *main_signal(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "signal", FIELD_INTEGER, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = main_hold(engine, name, args, fields, error);
    int64_t number = json_get_integer(args, "signal", 0);
    if (!sandbox || !check_signal(number, error) || !check_running(sandbox, error))
        return NULL;
    if (number == SIGKILL ||
        number == json_get_integer(sandbox->main->settings, "stop_signal", SIGTERM))
        forbid_restart(sandbox, false);
    events_publish(sandbox, "kill", json_pack("{si}", "signal", (int)number));
    channel_stream_signal(sandbox->main->run->stream, (int)number);
    return sandbox_describe(sandbox);
}

json_t *main_pause(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "paused", FIELD_BOOLEAN, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = main_hold(engine, name, args, fields, error);
    if (!sandbox)
        return NULL;
    bool paused = json_get_bool(args, "paused");
    if (!paused && sandbox->main->status == MAIN_RUNNING && !sandbox->instance)
        return main_start(sandbox, false, error) ? sandbox_describe(sandbox) : NULL;
    if (!check_running(sandbox, error))
        return NULL;
    if (sandbox->main->paused == paused)
        return fail_null(error, "main.conflict", "container %s is %s paused", name,
                         paused ? "already" : "not");
    return set_paused(sandbox, paused, error) ? sandbox_describe(sandbox) : NULL;
}

json_t *main_resize(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "rows", FIELD_INTEGER, true },
                                    { "columns", FIELD_INTEGER, true },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = main_hold(engine, name, args, fields, error);
    if (!sandbox)
        return NULL;
    MainProcess *main = sandbox->main;
    main->rows = (uint16_t)CLAMP(json_get_integer(args, "rows", 0), 0, UINT16_MAX);
    main->columns = (uint16_t)CLAMP(json_get_integer(args, "columns", 0), 0, UINT16_MAX);
    if (check_running(sandbox, NULL))
        channel_stream_resize(main->run->stream, main->rows, main->columns);
    return json_object();
}

json_t *main_update(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "restart", FIELD_OBJECT, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = main_hold(engine, name, args, fields, error);
    if (!sandbox || !main_check_restart(json_object_get(args, "restart"), error))
        return NULL;
    MainProcess *main = sandbox->main;
    g_mutex_lock(&main->lock);
    json_decref(main->restart);
    main->restart = json_deep_copy(json_object_get(args, "restart"));
    g_mutex_unlock(&main->lock);
    main_save(main);
    events_publish(sandbox, "update", NULL);
    return sandbox_describe(sandbox);
}
