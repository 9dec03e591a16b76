/* rules_decide FOLDER ROUNDS SIZE...: times decisions over histories of each size, taking turns.
 * Prints "KIND SIZE MICROSECONDS" for each decision. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>

#include "base/fd.h"
#include "rules/engine.h"

#define DECISIONS_IN_A_ROUND 20

static const char rules[] =
    "rules:\n"
    "- {id: job, effect: allow, tool: [read, isolate]}\n"
    "- {id: rate, effect: deny, tool: isolate, if_earlier: {tool: isolate, within: 1s, at_least: "
    "9999}}\n"
    "- {id: cost, effect: deny, tool: isolate,\n"
    "   if_earlier: {tool: isolate, same: [/id], within: 1d, sum: /cost, above: 100}}\n"
    "- {id: read-first, effect: deny, tool: isolate,\n"
    "   unless_earlier: {tool: read, same: [/id], outcome: succeeded}}\n"
    "- {id: only-once, effect: deny, tool: isolate, if_earlier: {tool: isolate, same: [/id]}}\n";

/* One lineage has read and then isolated each of its machines. A million synced decisions would
 * take too long, so the rows are written at once, and the engine indexes them itself. */
static const char fill[] =
    "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d)"
    " INSERT INTO calls SELECT NULL, (unixepoch() - 7200) * 1000000 + i, 1, 'one',"
    " iif(i %% 2, 'isolate', 'read'), json_object('cost', 1, 'id', i / 2), NULL, NULL, 'one', "
    "'one',"
    " 'job' FROM n";

typedef struct {
    RuleEngine *engine;
    int size, next_machine;
    char *path;
} Subject;

static RuleLayers layers;

static int64_t time_decision(const Subject *subject, const char *tool, int id, const char *rule)
{
    g_autoptr(json_t) arguments = json_pack("{si si}", "id", id, "cost", 1);
    g_autoptr(RuleCall) call = rule_call_new(tool, arguments);
    RuleQuestion question = { &layers, &(RuleCaller){ "one", "one", "one" }, call };
    RuleDecision decision;
    int64_t start = g_get_monotonic_time();
    bool decided = rule_engine_decide(subject->engine, &question, &decision, NULL);
    int64_t spent = g_get_monotonic_time() - start;
    if (!decided || !g_str_equal(decision.rule, rule))
        g_error("%s %d was decided by %s, and not %s", tool, id, decision.rule, rule);
    if (decision.entry)
        rule_engine_report(subject->engine, "one", decision.entry, OUTCOME_SUCCEEDED, NULL);
    return spent;
}

static void print_sample(const char *kind, const Subject *subject, int64_t microseconds)
{
    printf("%s %d %" G_GINT64_FORMAT "\n", kind, subject->size, microseconds);
}

static Subject prepare(const char *folder, int size)
{
    g_autofree char *path = g_strdup_printf("%s/%d.db", folder, size);
    g_autofree char *sql = g_strdup_printf(fill, size);
    Subject subject = { rule_engine_open(path, NULL), size, size / 2, g_strdup(path) };
    sqlite3 *db = NULL;
    if (!subject.engine || sqlite3_open(path, &db) || sqlite3_exec(db, sql, NULL, NULL, NULL))
        g_error("cannot fill %s: %s", path, sqlite3_errmsg(db));
    sqlite3_close(db);
    print_sample("indexing", &subject, time_decision(&subject, "isolate", 0, "only-once"));
    return subject;
}

static void time_allowed(Subject *subject)
{
    time_decision(subject, "read", subject->next_machine, "job");
    print_sample("allowed", subject,
                 time_decision(subject, "isolate", subject->next_machine++, "job"));
}

static void time_denied(const char *kind, const Subject *subject, GRand *random)
{
    int machine = g_rand_int_range(random, 0, subject->size / 2);
    print_sample(kind, subject, time_decision(subject, "isolate", machine, "only-once"));
}

/* As after the host restarts: neither SQLite nor the kernel has any of the file. */
static void reopen_cold(Subject *subject)
{
    rule_engine_free(subject->engine);
    auto_fd file = open(subject->path, O_RDONLY | O_CLOEXEC);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    fd_close(&file);
    subject->engine = rule_engine_open(subject->path, NULL);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    layers.sets[LAYER_OWN] = rule_set_parse("rules", rules, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Subject *subjects = g_new(Subject, argc);
    for (int i = 3; i < argc; i++)
        subjects[i] = prepare(argv[1], (int)g_ascii_strtoll(argv[i], NULL, 10));

    /* The sizes take turns at each decision, so that a busy moment falls on all alike. */
    int64_t count = g_ascii_strtoll(argv[2], NULL, 10) * DECISIONS_IN_A_ROUND;
    for (int64_t n = 0; n < count; n++)
        for (int i = 3; i < argc; i++)
            time_allowed(&subjects[i]);
    for (int64_t n = 0; n < count; n++)
        for (int i = 3; i < argc; i++)
            time_denied("denied", &subjects[i], random);
    for (int i = 3; i < argc; i++) {
        reopen_cold(&subjects[i]);
        for (int n = 0; n < DECISIONS_IN_A_ROUND; n++)
            time_denied("cold", &subjects[i], random);
        rule_engine_free(subjects[i].engine);
        g_free(subjects[i].path);
    }
    return 0;
}
