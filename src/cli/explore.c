/* explore.c - tries several commands at once, each in a clone, and keeps the first that works. */
#include <stdio.h>

#include "base/text.h"
#include "cli/approval.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/provisional.h"
#include "cli/report.h"
#include "cli/session.h"

#define KEPT_OUTPUT_SIZE 16384
#define SHOWN_OUTPUT_LINES 10
/* Those just behind the winner get to finish, so that their true outcome is shown. */
#define GRACE_US (500 * G_TIME_SPAN_MILLISECOND)

typedef struct Branch Branch;

typedef struct {
    const char *check;
    int64_t timeout_ms;

    GMutex lock; /* for the rest, and for each branch's session */
    GCond changed;
    size_t unfinished;
    Branch *winner;
    bool called_off;
} Race;

struct Branch {
    Race *race;
    const char *name, *command;
    GThread *thread;
    Session *session;

    const char *outcome;
    int status, check_status; /* -1 if it did not run to its end */
    int64_t duration_ms;
    GString *output;
    GError *error;
};

static void keep_output(Branch *branch, const char *bytes, size_t size)
{
    g_string_append_len(branch->output, bytes, (gssize)size);
    if (branch->output->len > KEPT_OUTPUT_SIZE)
        g_string_erase(branch->output, 0, (gssize)(branch->output->len - KEPT_OUTPUT_SIZE));
}

/* Lets the main thread cancel `session`. False if the race is already over. */
static bool publish_session(Branch *branch, Session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&branch->race->lock);
    branch->session = session;
    return !branch->race->called_off;
}

/* The exit status, or -1. */
static int run_script(Branch *branch, const char *script)
{
    /* Both streams in one keeps their order. */
    g_autofree char *merged = g_strconcat("exec 2>&1; ", script, NULL);
    g_autoptr(json_t) args = json_pack("{s:[sss]}", "argv", "sh", "-c", merged);
    if (branch->race->timeout_ms)
        json_object_set_new(args, "timeout_ms", json_integer(branch->race->timeout_ms));
    g_autoptr(Session) session = session_open(branch->name, "/exec", args, &branch->error);
    if (!session)
        return -1;

    char part[KEPT_OUTPUT_SIZE];
    ssize_t size = -1;
    if (publish_session(branch, session))
        while ((size = session_read(session, part, sizeof part, &branch->error)) > 0)
            keep_output(branch, part, (size_t)size);
    int status;
    bool ended = size == 0 && session_finish(session, &status, &branch->error);
    keep_output(branch, session_errors(session), strlen(session_errors(session)));
    publish_session(branch, NULL);
    return ended ? status : -1;
}

static const char *judge(const Branch *branch)
{
    const Race *race = branch->race;
    int last = branch->status == 0 && race->check ? branch->check_status : branch->status;
    if (last < 0)
        return race->called_off ? "cancelled" : "error";
    if (last == EXIT_TIMED_OUT && race->timeout_ms)
        return "timed_out";
    if (last > 0)
        return branch->status == 0 ? "check_failed" : "failed";
    return race->winner ? "succeeded" : "kept";
}

static void *run_branch(void *data)
{
    Branch *branch = data;
    Race *race = branch->race;
    int64_t start = g_get_monotonic_time();
    branch->status = run_script(branch, branch->command);
    branch->check_status =
        branch->status == 0 && race->check ? run_script(branch, race->check) : -1;
    branch->duration_ms = (g_get_monotonic_time() - start) / G_TIME_SPAN_MILLISECOND;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&race->lock);
    branch->outcome = judge(branch);
    if (g_str_equal(branch->outcome, "kept"))
        race->winner = branch;
    race->unfinished--;
    g_cond_signal(&race->changed);
    return NULL;
}

static void run_race(Race *race, Branch *branches, size_t count)
{
    g_mutex_lock(&race->lock);
    race->unfinished = count;
    for (size_t i = 0; i < count; i++)
        branches[i].thread = g_thread_new("branch", run_branch, &branches[i]);
    while (race->unfinished > 0 && !race->winner)
        g_cond_wait(&race->changed, &race->lock);
    int64_t end = g_get_monotonic_time() + GRACE_US;
    while (race->unfinished > 0 && g_cond_wait_until(&race->changed, &race->lock, end))
        continue;

    race->called_off = true;
    for (size_t i = 0; i < count; i++)
        if (branches[i].session)
            session_cancel(branches[i].session);
    g_mutex_unlock(&race->lock);
    for (size_t i = 0; i < count; i++)
        g_thread_join(branches[i].thread);
}

static json_t *status_to_json(int status)
{
    return status < 0 ? json_null() : json_integer(status);
}

static json_t *describe_branch(const Branch *branch)
{
    g_autofree char *output = g_utf8_make_valid(branch->output->str, (gssize)branch->output->len);
    bool broke = branch->error && g_str_equal(branch->outcome, "error");
    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:I, s:s, s:s?}", "name", branch->name, "command",
                     branch->command, "outcome", branch->outcome, "status",
                     status_to_json(branch->status), "check_status",
                     status_to_json(branch->check_status), "duration_ms",
                     (json_int_t)branch->duration_ms, "output", output, "error",
                     broke ? branch->error->message : NULL);
}

static void print_last_lines(const Branch *branch)
{
    g_autofree char *text = text_escape_lines(branch->output->str, (gssize)branch->output->len);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    size_t count = g_strv_length(lines);
    for (size_t i = count - MIN(count, SHOWN_OUTPUT_LINES); i < count; i++)
        printf("%s | %s\n", branch->name, lines[i]);
    if (branch->error && g_str_equal(branch->outcome, "error"))
        print_error(branch->error);
}

static void print_outcomes(const Branch *branches, size_t count)
{
    g_autoptr(Table) table = table_new("BRANCH", "OUTCOME", "STATUS", "TIME", "COMMAND", NULL);
    for (const Branch *branch = branches; branch < branches + count; branch++) {
        print_last_lines(branch);
        g_autofree char *outcome = g_strdelimit(g_strdup(branch->outcome), "_", ' ');
        int status = MAX(branch->status, branch->check_status);
        g_autofree char *status_text = status < 0 ? NULL : g_strdup_printf("%d", status);
        table_add(table, branch->name);
        table_add(table, outcome);
        table_add(table, status_text);
        table_add_format(table, "%.1fs", (double)branch->duration_ms / 1000);
        table_add(table, branch->command);
    }
    table_print(table);
}

static void print_race(const Invocation *call, const Race *race, const Branch *branches,
                       size_t count)
{
    const char *winner = race->winner ? race->winner->name : NULL;
    if (call->json) {
        g_autoptr(json_t) result = json_pack("{s:s?, s:[]}", "winner", winner, "branches");
        for (size_t i = 0; i < count; i++)
            json_array_append_new(json_object_get(result, "branches"),
                                  describe_branch(&branches[i]));
        print_json(result);
        return;
    }
    print_outcomes(branches, count);
    if (winner)
        print_line("Kept %s; %s is as it was.", winner, call->args[0]);
}

static bool explore(const Invocation *call, Race *race, const char *const *tries,
                    const json_t *clones, GError **error)
{
    size_t count = json_array_size(clones);
    g_autofree Branch *branches = g_new0(Branch, count);
    for (size_t i = 0; i < count; i++)
        branches[i] = (Branch){ race, json_get_string(json_array_get(clones, i), "name"), tries[i],
                                .output = g_string_new(NULL) };
    run_race(race, branches, count);
    if (race->winner)
        provisional_keep(race->winner->name);
    provisional_discard();

    print_race(call, race, branches, count);
    for (size_t i = 0; i < count; i++) {
        g_string_free(branches[i].output, TRUE);
        g_clear_error(&branches[i].error);
    }
    return race->winner ||
           fail(error, "explore.failed", "no branch succeeded, so none was kept; %s is as it was",
                call->args[0]);
}

static bool run_explore(Invocation *call, GError **error)
{
    Race race = { 0 };
    const char *const *tries = NULL;
    bool keep_secrets = false;
    const Option options[] = {
        { "try", 0, OPTION_LIST, &tries, "COMMAND", "A shell command for one branch; repeat it" },
        { "check", 0, OPTION_TEXT, &race.check, "COMMAND",
          "Must then succeed too, in that branch" },
        { "timeout", 0, OPTION_DURATION, &race.timeout_ms, "TIME", "The limit for each command" },
        { "keep-secrets", 0, OPTION_FLAG, &keep_secrets, NULL, "Give the branches its secrets" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    size_t count = g_strv_length((char **)tries);
    if (count == 0)
        return command_misused(call, error, "there is nothing to try");
    for (size_t i = 0; i <= count; i++) {
        const char *script = i < count ? tries[i] : race.check;
        if (script && (!*script || !g_utf8_validate(script, -1, NULL)))
            return command_misused(call, error, "a command is empty, or is not UTF-8 text");
    }

    g_autoptr(json_t) args = json_pack("{s:I, s:b}", "count", (json_int_t)count, "temporary", true);
    approval_state_purpose(
        args, json_pack("{s:o, s:s*}", "try", json_from_strings(tries), "check", race.check));
    args_set_flag(args, "keep_secrets", keep_secrets);
    g_autofree char *path = client_path("/v1/sandboxes/%s/fork", call->args[0]);
    g_autoptr(json_t) forked = provisional_make(path, args, error);
    const json_t *clones = json_object_get(forked, "sandboxes");
    if (json_array_size(clones) == count)
        return explore(call, &race, tries, clones, error);
    provisional_discard();
    return forked && fail(error, "daemon.failed", "the fork made the wrong number of clones");
}

const Command explore_command = {
    .name = "explore",
    .summary = "Try several commands at once in clones, and keep the first that works",
    .usage = "SANDBOX --try COMMAND --try COMMAND... [OPTIONS]",
    .example = "kosa8 explore work --try 'git merge a' --try 'git merge b' --check 'make test'",
    .run = run_explore,
    .gated = true,
    .reports = true,
};
