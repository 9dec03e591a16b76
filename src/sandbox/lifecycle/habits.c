#include "sandbox/lifecycle/habits.h"

#include <time.h>

#include "sandbox/lifecycle/power.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/time_travel/checkpoints.h"

#define DEFAULT_IDLE_MS (INT64_C(30) * 60 * 1000)
#define MIN_PERIOD_MS 1000
#define MAX_PERIOD_MS (INT64_C(366) * 86400 * 1000)
#define MAX_LOOK_GAP_MS 60000
/* Above this share of one core, or with any network traffic, a guest is at work. */
#define WORKING_PERCENT 2
#define SAVES_AT_ONCE 4

static bool can_be_saved(const json_t *profile)
{
    return !json_get_string(profile, "live") && !binds_any(profile);
}

static int64_t idle_limit(const json_t *profile)
{
    /* A container lives by its main process. */
    bool can_doze = !json_object_get(profile, "main") && can_be_saved(profile);
    return can_doze ? json_get_integer(profile, "idle_ms", DEFAULT_IDLE_MS) : 0;
}

static int64_t checkpoint_interval(const json_t *profile)
{
    return json_get_integer(profile, "checkpoint_interval_ms", 0);
}

bool habits_amend_profile(json_t *profile, const json_t *args, GError **error)
{
    static const char *const keys[] = { "idle_ms", "checkpoint_interval_ms",
                                        "checkpoint_before_exec" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *value = json_object_get(args, keys[i]);
        int64_t period = json_integer_value(value);
        if (period != 0 && (period < MIN_PERIOD_MS || period > MAX_PERIOD_MS))
            return fail(error, "request.invalid", "'%s' must be from a second to a year", keys[i]);
        if (value && !json_is_null(value))
            json_object_set_new(profile, keys[i], json_deep_copy(value));
    }
    bool saves = checkpoint_interval(profile) || json_get_bool(profile, "checkpoint_before_exec");
    return !saves || can_be_saved(args) ||
           fail(error, "request.invalid",
                "a sandbox that shares a host folder cannot be saved\nLeave out the share or "
                "--auto-checkpoint.");
}

void habits_describe(Sandbox *sandbox, json_t *description)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    const json_t *profile = record->profile;
    json_object_update_new(
        description,
        json_pack("{sI sI sb}", "idle_ms", (json_int_t)idle_limit(profile),
                  "checkpoint_interval_ms", (json_int_t)checkpoint_interval(profile),
                  "checkpoint_before_exec", json_get_bool(profile, "checkpoint_before_exec")));
}

typedef bool Deed(HeldSandbox *sandbox, GError **error);

static bool do_and_log(HeldSandbox *sandbox, Deed *deed, const char *action, const char *reason,
                       GError **error)
{
    g_autoptr(json_t) detail = json_pack("{ss}", "reason", reason);
    if (!engine_log(sandbox->engine, action, sandbox->name, "intent", json_incref(detail), error))
        return false;
    bool done = deed(sandbox, error);
    engine_log(sandbox->engine, action, sandbox->name, done ? "ok" : "failed", json_incref(detail),
               NULL);
    return done;
}

static bool wake(HeldSandbox *sandbox, GError **error)
{
    return main_start(sandbox, false, error);
}

static bool doze(HeldSandbox *sandbox, GError **error)
{
    sandbox->habits.dozing = true;
    sandbox->habits.dozing = power_suspend(sandbox, error);
    return sandbox->habits.dozing;
}

bool habits_wake(Sandbox *sandbox, GError **error)
{
    return !sandbox->habits.dozing || do_and_log(sandbox, wake, "sandbox.resume", "use", error);
}

static Channel *use(Sandbox *sandbox, bool for_command, GError **error)
{
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, true);
    if (!held)
        return sandbox_channel(sandbox, error);
    if (!habits_wake(held, error) || !sandbox_check_running(held, error))
        return NULL;
    if (for_command && json_get_bool(held->record->profile, "checkpoint_before_exec") &&
        !do_and_log(held, checkpoint_take_automatic, "sandbox.checkpoint", "exec", error)) {
        g_prefix_error(error, "the command was not run, since its checkpoint failed: ");
        return NULL;
    }
    held->habits.worked = deadline_in(0);
    held->habits.changed = true;
    held->untouched = false;
    return channel_ref(held->channel);
}

Channel *habits_use(Sandbox *sandbox, GError **error)
{
    return use(sandbox, false, error);
}

Channel *habits_use_for_command(Sandbox *sandbox, GError **error)
{
    return use(sandbox, true, error);
}

void habits_stay_down(Sandbox *sandbox)
{
    if (sandbox->habits.dozing)
        ports_close(sandbox->ports);
    sandbox->habits.dozing = false;
}

static int64_t processor_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return -1;
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/* The guest is not asked, so it cannot stall the housekeeper. Returns whether it has been at work.
 */
static bool look(HeldSandbox *sandbox)
{
    Habits *habits = &sandbox->habits;
    Deadline now = deadline_in(0);
    int64_t machine_ns = processor_ns(sandbox->pid);
    int64_t guard_ns = processor_ns(network_link_guard(sandbox->instance->link));
    int64_t allowed_ns = (now - habits->looked) * 1000000 * WORKING_PERCENT / 100;
    g_autoptr(json_t) networks = roster_memberships(sandbox->engine->roster, sandbox->record->id);
    /* A member of a network could not be woken by its peers. */
    bool working = channel_has_commands(sandbox->channel) || json_array_size(networks) > 0 ||
                   guard_ns != habits->guard_ns || machine_ns - habits->machine_ns > allowed_ns;
    habits->looked = now;
    habits->machine_ns = machine_ns;
    habits->guard_ns = guard_ns;
    return working;
}

static bool owes_checkpoint(const HeldSandbox *sandbox)
{
    const Habits *habits = &sandbox->habits;
    int64_t interval_ms = checkpoint_interval(sandbox->record->profile);
    return interval_ms && habits->changed && habits->looked - habits->saved >= interval_ms;
}

static bool is_idle(const HeldSandbox *sandbox)
{
    int64_t idle_ms = idle_limit(sandbox->record->profile);
    return idle_ms && sandbox->habits.looked - sandbox->habits.worked >= idle_ms;
}

static void save(void *data, void *unused)
{
    g_autoptr(Sandbox) handle = data;
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_handle(handle, true);
    if (!sandbox || !sandbox->instance)
        return;
    Habits *habits = &sandbox->habits;
    g_autoptr(GError) error = NULL;
    if (owes_checkpoint(sandbox)) {
        habits->changed = !do_and_log(sandbox, checkpoint_take_automatic, "sandbox.checkpoint",
                                      "interval", &error);
        look(sandbox); /* so that saving does not count as work */
        habits->saved = habits->looked;
    } else if (is_idle(sandbox)) {
        do_and_log(sandbox, doze, "sandbox.suspend", "idle", &error);
        habits->worked = deadline_in(0);
    }
    if (error)
        g_message("cannot save %s: %s", sandbox->name, error->message);
}

/* Saving waits for the guest, which must not hold up the housekeeper's work for all the others. */
static GThreadPool *savers(void)
{
    static GThreadPool *pool;
    if (!pool)
        pool = g_thread_pool_new(save, NULL, SAVES_AT_ONCE, FALSE, NULL);
    return pool;
}

Deadline habits_follow(Sandbox *sandbox)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    int64_t idle_ms = idle_limit(record->profile),
            interval_ms = checkpoint_interval(record->profile);
    if (record->state != STATE_RUNNING || (!idle_ms && !interval_ms))
        return DEADLINE_NEVER;
    int64_t shortest_ms =
        idle_ms && interval_ms ? MIN(idle_ms, interval_ms) : idle_ms + interval_ms;
    int64_t gap_ms = MIN(shortest_ms / 2, MAX_LOOK_GAP_MS);

    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, false);
    if (!held || !held->instance)
        return deadline_in(gap_ms);
    Habits *habits = &held->habits;
    if (!habits->looked)
        habits->worked = habits->saved = habits->looked = deadline_in(0);
    if (deadline_left(habits->looked + gap_ms) == 0) {
        if (look(held)) {
            habits->worked = habits->looked;
            habits->changed = true;
        }
        if (owes_checkpoint(held) || is_idle(held))
            g_thread_pool_push(savers(), sandbox_ref(sandbox), NULL);
    }
    return habits->looked + gap_ms;
}
