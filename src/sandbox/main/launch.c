/* Starting a main process, or taking it up again, and what follows its exit. */
#include <sys/eventfd.h>

#include "base/lock.h"
#include "channel/wire/request.h"
#include "sandbox/events.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/main/state.h"

#define START_TIMEOUT_MS 60000
#define MAX_DENIALS_TOLD 16
/* Docker's: the wait doubles from the first to the second, and a run of the third resets it. */
#define FIRST_BACKOFF_MS 100
#define MAX_BACKOFF_MS 60000
#define STEADY_RUN_US (10 * G_TIME_SPAN_SECOND)

MainRun *main_run_ref(MainRun *run)
{
    return g_atomic_rc_box_acquire(run);
}

static void run_clear(void *data)
{
    MainRun *run = data;
    channel_stream_free(run->stream);
    channel_unref(run->channel);
    fd_close(&run->bell);
    sandbox_unref(run->sandbox);
}

void main_run_unref(MainRun *run)
{
    g_atomic_rc_box_release_full(run, run_clear);
}

ChannelStream *main_start_command(MainRun *run, const json_t *owner, ChannelCommand command,
                                  GError **error)
{
    const json_t *settings = run->sandbox->main->settings;
    g_autoptr(json_t) variables = sandbox_environment(run->sandbox);
    g_autoptr(GPtrArray) environment = g_ptr_array_new_with_free_func(g_free);
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        g_ptr_array_add(environment, g_strconcat(name, "=", json_string_value(value), NULL));
    g_ptr_array_add(environment, NULL);
    g_auto(GStrv) argv = json_get_strings(owner, "argv");
    command.argv = (const char *const *)argv;
    command.environment = (const char *const *)environment->pdata;
    command.user = json_get_string(settings, "user");
    command.workdir = json_get_string(settings, "workdir");
    return channel_start(run->channel, &command, error);
}

/* Takes `started`, which may be NULL. */
static bool see_through(ChannelStream *started, ChannelExit *ret, GError **error)
{
    g_autoptr(ChannelStream) stream = started;
    if (!stream || !channel_stream_finish(stream, deadline_in(START_TIMEOUT_MS), ret, error))
        return false;
    return ret->status == 0 || fail(error, "guest.failed", "%s", g_strchomp(ret->message));
}

bool main_run_tool(Channel *channel, const char *const *argv, GError **error)
{
    ChannelCommand command = { .argv = argv, .user = "0", .workdir = "/", .tool = true };
    return see_through(channel_start(channel, &command, error), &(ChannelExit){ 0 }, error);
}

static void add_steps(GStrvBuilder *steps, const char *step, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++)
        g_strv_builder_add_many(steps, step, json_string_value(json_array_get(values, i)), NULL);
}

static bool prepare_guest(MainRun *run, GError **error)
{
    const json_t *settings = run->sandbox->main->settings;
    const char *workdir = json_get_string(settings, "workdir");
    g_autoptr(GStrvBuilder) steps = g_strv_builder_new();
    g_strv_builder_add(steps, "main-prepare");
    add_steps(steps, "host", json_object_get(settings, "hosts"));
    add_steps(steps, "sysctl", json_object_get(settings, "sysctls"));
    add_steps(steps, "tmpfs", json_object_get(settings, "tmpfs"));
    if (workdir && workdir[0] == '/' && workdir[1])
        g_strv_builder_add_many(steps, "folder", workdir, NULL);
    if (json_get_bool(settings, "read_only"))
        g_strv_builder_add_many(steps, "read-only", "/", NULL);
    g_auto(GStrv) argv = g_strv_builder_end(steps);
    return !argv[1] || main_run_tool(run->channel, (const char *const *)argv, error);
}

/* The first request starts it unless it is there, and says which. The second attaches. */
static bool launch(MainRun *run, bool *ret_was_there, GError **error)
{
    MainProcess *main = run->sandbox->main;
    ChannelCommand command = { .main = true,
                               .detach = true,
                               .input = json_get_bool(main->settings, "stdin"),
                               .tty = json_get_bool(main->settings, "tty"),
                               .rows = main->rows ? main->rows : 24,
                               .columns = main->columns ? main->columns : 80 };
    ChannelExit start = { .status = WIRE_STATUS_FAILED };
    if (run->bell < 0)
        return fail_errno(error, "cannot watch the main process");
    if (!prepare_guest(run, error) ||
        !see_through(main_start_command(run, main->settings, command, error), &start, error)) {
        run->failure = start.status;
        return false;
    }
    *ret_was_there = g_str_equal(start.message, WIRE_MAIN_WAS_THERE);
    if (*ret_was_there &&
        !main_run_tool(run->channel, (const char *[]){ "main-pause", "0", NULL }, error))
        return false;
    command.detach = false;
    run->stream = main_start_command(run, main->settings, command, error);
    return run->stream != NULL;
}

static bool wants_restart(const MainProcess *main, int status)
{
    const char *policy = json_get_string(main->restart, "policy");
    int64_t max = json_get_integer(main->restart, "max", 0);
    if (!policy || g_str_equal(policy, "no") || main->stay_down || main->error)
        return false;
    return !g_str_equal(policy, "on-failure") || (status != 0 && (!max || main->restarts < max));
}

static json_t *denials_of(Sandbox *sandbox)
{
    g_autoptr(json_t) report = network_report(sandbox->network);
    json_t *denied = json_incref(json_object_get(report, "denied"));
    while (json_array_size(denied) > MAX_DENIALS_TOLD)
        json_array_remove(denied, MAX_DENIALS_TOLD);
    return denied;
}

static void remove_itself(HeldSandbox *sandbox)
{
    Engine *engine = sandbox->engine;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) why = json_pack("{ss}", "reason", "exit");
    if (engine_log(engine, "sandbox.remove", sandbox->name, "intent", json_incref(why), &error))
        engine_log(engine, "sandbox.remove", sandbox->name,
                   power_remove(sandbox, &error) ? "ok" : "failed", json_incref(why), NULL);
    if (error)
        g_message("cannot remove %s: %s", sandbox->name, error->message);
}

/* Returns whether it is to be started again. */
static bool conclude(HeldSandbox *sandbox, int status)
{
    MainProcess *main = sandbox->main;
    g_autoptr(json_t) denied = denials_of(sandbox);
    g_mutex_lock(&main->lock);
    main->stay_down |= main->halted;
    bool again = wants_restart(main, status);
    bool remove = json_get_bool(main->settings, "remove") && !again && !main->keep;
    g_mutex_unlock(&main->lock);
    bool doomed = remove && !record_has_sealed_checkpoint(sandbox->record) &&
                  !power_has_unapplied_work(sandbox);

    /* Only what it wrote to a mount outlives a container that removes itself. */
    g_autoptr(GError) error = NULL;
    if ((!doomed || json_object_get(sandbox->record->profile, "mounts")) &&
        !power_stop(sandbox, &error))
        g_message("cannot record that %s has stopped: %s", sandbox->name, error->message);
    engine_log(sandbox->engine, "main.exit", sandbox->name, "ok",
               json_pack("{si}", "status", status), NULL);
    events_publish(sandbox, "die", json_pack("{si}", "exit_code", status));

    g_mutex_lock(&main->lock);
    main->run = NULL;
    main->status = again ? MAIN_RESTARTING : MAIN_EXITED;
    main->exit_code = status;
    main->finished = g_get_real_time();
    main->paused = main->input_ended = false;
    main->health = main->health ? "unhealthy" : NULL;
    main->exits++;
    byte_queue_clear(&main->input);
    main_finish_listeners(main, denied);
    g_cond_broadcast(&main->changed);
    g_mutex_unlock(&main->lock);
    if (doomed)
        remove_itself(sandbox);
    if (!sandbox->stored)
        return false;
    main_save(main);
    if (remove)
        main_note_removal(sandbox);
    return again;
}

static void back_off(MainProcess *main)
{
    LOCK_SCOPE(&main->lock);
    bool steady = main->finished - main->started >= STEADY_RUN_US;
    main->backoff_ms = CLAMP(steady ? 0 : 2 * main->backoff_ms, FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    gint64 end = g_get_monotonic_time() + main->backoff_ms * G_TIME_SPAN_MILLISECOND;
    while (main->status == MAIN_RESTARTING && !main->removed &&
           g_cond_wait_until(&main->changed, &main->lock, end))
        continue;
}

static void start_by_policy(HeldSandbox *sandbox)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) why = json_pack("{ss}", "reason", "restart policy");
    Engine *engine = sandbox->engine;
    if (engine_log(engine, "sandbox.start", sandbox->name, "intent", json_incref(why), &error))
        engine_log(engine, "sandbox.start", sandbox->name,
                   main_start(sandbox, false, &error) ? "ok" : "failed", json_incref(why), NULL);
    if (!error)
        return;
    g_message("cannot restart %s: %s", sandbox->name, error->message);
    MainProcess *main = sandbox->main;
    LOCK_SCOPE(&main->lock);
    main->status = main->status == MAIN_RESTARTING ? MAIN_EXITED : main->status;
    g_free(main->error);
    main->error = g_utf8_make_valid(error->message, -1);
}

static void *supervise(void *data)
{
    g_autoptr(MainRun) run = data;
    MainProcess *main = run->sandbox->main;
    ChannelExit end = { .status = run->failure };
    if (run->stream) {
        main_pump(run);
        if (!channel_stream_finish(run->stream, 0, &end, NULL))
            end.status = MAIN_STATUS_KILLED;
    }

    g_autoptr(HeldSandbox) sandbox = sandbox_hold_handle(run->sandbox, true);
    if (!sandbox || main->run != run || sandbox->record->suspension) {
        LOCK_SCOPE(&main->lock);
        main->run = main->run == run ? NULL : main->run;
        g_cond_broadcast(&main->changed);
        return NULL;
    }
    if (!conclude(sandbox, end.status))
        return NULL;
    sandbox_release(g_steal_pointer(&sandbox));
    back_off(main);
    sandbox = sandbox_hold_handle(run->sandbox, true);
    if (sandbox && main->status == MAIN_RESTARTING)
        start_by_policy(sandbox);
    return NULL;
}

void main_follow(Sandbox *sandbox)
{
    MainProcess *main = sandbox->main;
    if (!main || (main->run && main->run->channel == sandbox->channel))
        return;
    MainRun *run = g_atomic_rc_box_new0(MainRun);
    *run = (MainRun){ sandbox_ref(sandbox), channel_ref(sandbox->channel), NULL,
                      eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), WIRE_STATUS_FAILED };
    g_autoptr(GError) error = NULL;
    bool was_there = false;
    bool launched = launch(run, &was_there, &error);

    g_mutex_lock(&main->lock);
    bool continues = was_there && main->status == MAIN_RUNNING;
    if (!continues) {
        main->restarts = main->status == MAIN_RESTARTING ? main->restarts + 1 : 0;
        main->started = g_get_real_time();
    }
    g_free(main->error);
    main->error = launched ? NULL : error_cause(error);
    main->status = MAIN_RUNNING;
    main->exit_code = launched ? 0 : run->failure;
    main->paused = main->stay_down = main->halted = main->keep = false;
    main->run = run;
    g_cond_broadcast(&main->changed);
    g_mutex_unlock(&main->lock);

    if (launched) {
        events_publish(sandbox, continues ? "unpause" : "start", NULL);
        main_watch_health(run);
    }
    g_thread_unref(g_thread_new("main", supervise, run));
    main_save(main);
}

static bool power_up(HeldSandbox *sandbox, PowerOn how, GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    g_autoptr(Manifest) saved = manifest_ref(record->suspension);
    how.saved = saved;
    how.is_template = saved && main_is_new(sandbox) && !how.disk_only;
    return power_on(sandbox, record, &how, error);
}

bool main_start(Sandbox *sandbox, bool disk_only, GError **error)
{
    if (!sandbox->instance)
        return power_up(sandbox, (PowerOn){ .disk_only = disk_only }, error);
    if (!ports_listen(sandbox->ports, sandbox, error))
        return false;
    main_follow(sandbox);
    return true;
}

bool main_borrow_machine(Sandbox *sandbox, GError **error)
{
    g_autoptr(HeldSandbox) held = sandbox->main ? sandbox_hold_handle(sandbox, true) : NULL;
    if (!held)
        return true;
    PowerOn how = { .idle = held->main->status != MAIN_RUNNING || !held->record->suspension };
    if (!held->instance && !power_up(held, how, error))
        return false;
    held->main->borrowers++;
    return true;
}

void main_return_machine(Sandbox *sandbox)
{
    g_autoptr(HeldSandbox) held = sandbox->main ? sandbox_hold_handle(sandbox, true) : NULL;
    g_autoptr(GError) error = NULL;
    if (held && --held->main->borrowers == 0 && held->instance && !held->main->run &&
        !power_stop(held, &error))
        g_message("cannot record that %s has stopped: %s", held->name, error->message);
}

void main_note_halt(Sandbox *sandbox)
{
    if (!sandbox->main)
        return;
    MainProcess *main = sandbox->main;
    LOCK_SCOPE(&main->lock);
    main->halted = true;
    /* It was suspended, so no thread watches it. */
    if (main->status == MAIN_RUNNING && !main->run) {
        main->status = MAIN_EXITED;
        main->exit_code = MAIN_STATUS_KILLED;
        main->finished = g_get_real_time();
        main_finish_listeners(main, NULL);
    }
}

void main_announce_removal(Sandbox *sandbox)
{
    if (sandbox->main && sandbox->main->status == MAIN_RUNNING)
        events_publish(sandbox, "die", json_pack("{si}", "exit_code", MAIN_STATUS_KILLED));
    events_publish(sandbox, "destroy", NULL);
}

/* Also for one that should have removed itself and may not: its clients must not wait for ever. */
void main_note_removal(Sandbox *sandbox)
{
    MainProcess *main = sandbox->main;
    if (!main)
        return;
    LOCK_SCOPE(&main->lock);
    main->removed = true;
    main->exit_code = main->status == MAIN_RUNNING ? MAIN_STATUS_KILLED : main->exit_code;
    main_finish_listeners(main, NULL);
    main->removed = !sandbox->stored;
    g_cond_broadcast(&main->changed);
}

static void *revive(void *data)
{
    g_autoptr(GPtrArray) sandboxes = data;
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const MainProcess *main = ((Sandbox *)sandboxes->pdata[i])->main;
        g_autoptr(HeldSandbox) held = main ? sandbox_hold_handle(sandboxes->pdata[i], true) : NULL;
        if (!held || main->run || main->status == MAIN_CREATED)
            continue;
        const char *policy = json_get_string(main->restart, "policy");
        if (g_strcmp0(policy, "always") == 0 ||
            (g_strcmp0(policy, "unless-stopped") == 0 && !main->stay_down))
            start_by_policy(held);
    }
    return NULL;
}

void main_revive_all(Engine *engine)
{
    g_thread_unref(g_thread_new("revive", revive, engine_sandboxes(engine)));
}
