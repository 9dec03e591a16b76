/* The engine when SQLite fails, time runs out or the history is damaged; and how it says no. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "rules/history.h"
#include "rules_support.h"
#include "sqlite_faults.h"

#define ALL "rules:\n- {id: all, effect: allow, tool: '*'}\n"
#define DENY(rest) "- {id: stop, effect: deny, tool: act, " rest "}\n"
#define ONCE DENY("if_earlier: {tool: act, same: [/id]}")

static const RuleCaller caller = { "lineage", "id", "name" };

/* Replaces libc's. While `leaps` is set, that clock gains a minute at each reading. */
static struct {
    bool leaps;
    clockid_t which;
    time_t gained;
} fast_clock;

int clock_gettime(clockid_t which, struct timespec *ret)
{
    int result = (int)syscall(SYS_clock_gettime, which, ret);
    if (fast_clock.leaps && which == fast_clock.which)
        ret->tv_sec += fast_clock.gained += 60;
    return result;
}

/* Only a power cut could tell that nothing reaches the disk. */
int fsync(int fd)
{
    return 0;
}

int fdatasync(int fd)
{
    return 0;
}

static RuleEffect effect_for(RuleEngine *engine, const RuleCaller *who, const char *rules,
                             const char *tool, const char *arguments)
{
    g_auto(RuleLayers) layers = { { rules_of(rules) } };
    return decide(engine, (RuleQuestion){ &layers, who }, tool, arguments).effect;
}

static size_t count_calls(RuleEngine *engine, int64_t before)
{
    g_autoptr(json_t) calls = rule_engine_history(engine, caller.lineage, before, 100, NULL);
    g_assert_nonnull(calls);
    return json_array_size(calls);
}

/* The rule is new, so the decision must also index the earlier call. */
static bool decision_fails_at(int call, int result, const char *arguments, RuleEffect effect)
{
    g_autoptr(RuleEngine) engine = engine_at(NULL);
    g_assert_cmpint(effect_for(engine, &caller, ALL, "act", "{'id': 1}"), ==, EFFECT_ALLOW);
    g_auto(RuleLayers) layers = { { rules_of(ALL ONCE) } };
    g_autoptr(Permits) permits = permits_new((uint8_t[PERMIT_KEY_SIZE]){ 1 });
    g_autoptr(json_t) json = json_of(arguments);
    g_autoptr(RuleCall) asked = rule_call_new("act", json);
    g_autoptr(GError) error = NULL;
    RuleDecision decision;
    sqlite_fail_at(call, result);
    bool decided = rule_engine_decide(engine, &(RuleQuestion){ &layers, &caller, asked, permits },
                                      &decision, &error);
    g_assert_cmpint(decided, !=, sqlite_has_failed());
    if (decided) {
        g_assert_cmpint(decision.effect, ==, effect);
        return false;
    }
    g_assert_cmpstr(error_code(error), ==, result == SQLITE_FULL ? "disk.full" : "history.failed");
    g_assert_cmpint(decision.effect, ==, EFFECT_DENY);
    g_assert_cmpstr(decision.permit, ==, "");
    g_assert_cmpuint(count_calls(engine, 0), ==, 1);
    g_assert_cmpint(effect_for(engine, &caller, ALL ONCE, "act", arguments), ==, effect);
    return true;
}

static void test_a_failure_denies_and_leaves_no_trace(void)
{
    static const struct {
        int result;
        const char *arguments;
        RuleEffect effect;
    } rows[] = { { SQLITE_IOERR, "{'id': 1}", EFFECT_DENY },
                 { SQLITE_FULL, "{'id': 2}", EFFECT_ALLOW } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        int call = 1;
        while (decision_fails_at(call, rows[i].result, rows[i].arguments, rows[i].effect))
            call++;
        g_assert_cmpint(call, >, 10);
    }
}

static void test_opening_fails_at_each_call(void)
{
    int call = 1;
    for (bool failed = true; failed; call++) {
        sqlite_fail_at(call, SQLITE_IOERR);
        g_autoptr(GError) error = NULL;
        g_autoptr(RuleEngine) engine = rule_engine_open(NULL, &error);
        failed = sqlite_has_failed();
        g_assert_cmpstr(engine ? NULL : error_code(error), ==, failed ? "history.failed" : NULL);
    }
    g_assert_cmpint(call, >, 8);
    g_assert_null(rule_engine_open("/dev/null/history.db", NULL));
}

static void test_listing_and_erasing_fail_at_each_call(void)
{
    int call = 1;
    for (bool failed = true; failed; call++) {
        g_autoptr(RuleEngine) engine = engine_at(NULL);
        g_assert_cmpint(effect_for(engine, &caller, ALL ONCE, "act", "{'id': 1}"), ==,
                        EFFECT_ALLOW);
        sqlite_fail_at(call, SQLITE_IOERR);
        g_autoptr(json_t) calls = rule_engine_history(engine, caller.lineage, 0, 1, NULL);
        bool kept, erased = calls && rule_engine_erase(engine, caller.lineage, true, &kept, NULL);
        failed = sqlite_has_failed();
        g_assert_cmpint(erased, !=, failed);

        /* The call and its index go together, or not at all. */
        size_t left = count_calls(engine, 0);
        g_assert_true(failed || left == 0);
        g_assert_cmpint(effect_for(engine, &caller, ALL ONCE, "act", "{'id': 1}"), ==,
                        left ? EFFECT_DENY : EFFECT_ALLOW);
    }
    g_assert_cmpint(call, >, 15);
}

/* Each turn indexes one call, and an answer from half an index must never be recorded. */
static void test_indexing_in_turns(void)
{
    static const char rules[] =
        ALL "- {id: stop, effect: deny, tool: act, if_earlier: {tool: act, same: [/id]},"
            " unless_earlier: {tool: pardon}}\n";
    for (int id = 3; id <= 4; id++) {
        g_autoptr(RuleEngine) engine = engine_at(NULL);
        for (int n = 1; n <= 4; n++) {
            g_autofree char *arguments = g_strdup_printf("{'id': %d}", n < 4 ? n : id);
            fast_clock = (typeof(fast_clock)){ n == 4, CLOCK_MONOTONIC };
            g_assert_cmpint(effect_for(engine, &caller, n < 4 ? ALL : rules, "act", arguments), ==,
                            n == 4 && id == 3 ? EFFECT_DENY : EFFECT_ALLOW);
        }
        fast_clock.leaps = false;
        g_assert_cmpint(fast_clock.gained, >, 6 * 60);
        g_assert_cmpuint(count_calls(engine, 0), ==, id);
    }
}

static void test_slow_patterns_allow_nothing(void)
{
    static const char rules[] =
        "rules: [{id: a, effect: allow, tool: t, when: {/x: {each: {matches: a}}}}]";
    g_autoptr(RuleEngine) engine = engine_at(NULL);
    fast_clock = (typeof(fast_clock)){ true, CLOCK_THREAD_CPUTIME_ID };
    g_assert_cmpint(effect_for(engine, &caller, rules, "t", "{'x': ['a']}"), ==, EFFECT_ALLOW);
    g_assert_cmpint(effect_for(engine, &caller, rules, "t", "{'x': ['a', 'a']}"), ==, EFFECT_DENY);
    fast_clock.leaps = false;
}

static void test_a_damaged_call_still_counts(void)
{
    static const char *const changes[] = {
        "UPDATE calls SET own_arguments = '{'",
        "UPDATE calls SET outcome = -1",
        "UPDATE calls SET outcome = 99",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        g_autofree char *folder = g_dir_make_tmp("kosa8-history-XXXXXX", NULL);
        g_autofree char *path = g_build_filename(folder, "history.db", NULL);
        RuleEngine *engine = engine_at(path);
        g_assert_cmpint(effect_for(engine, &caller, ALL, "act", "{'id': 1}"), ==, EFFECT_ALLOW);
        sqlite3 *db;
        g_assert_cmpint(sqlite3_open(path, &db), ==, SQLITE_OK);
        g_assert_cmpint(sqlite3_exec(db, changes[i], NULL, NULL, NULL), ==, SQLITE_OK);
        sqlite3_close(db);
        g_assert_cmpint(effect_for(engine, &caller, ALL ONCE, "act", "{'id': 1}"), ==, EFFECT_DENY);
        rule_engine_free(engine);
        g_assert_true(path_remove(folder, NULL));
    }
}

static void test_one_earlier_call(void)
{
    static const struct {
        const char *rule, *tool, *then, *now;
        RuleEffect effect;
    } rows[] = {
        { DENY("if_earlier: {tool: act, same: ['']}"), "act", "{'a': 1}", "{'a': 1}", EFFECT_DENY },
        { DENY("if_earlier: {tool: act, same: ['']}"), "act", "{'a': 1}", "{'a': 2}",
          EFFECT_ALLOW },
        { DENY("if_earlier: {tool: act, within: 87600h}"), "act", "{}", "{}", EFFECT_DENY },
        { DENY("if_earlier: {tool: pay, sum: /n, above: 0}"), "pay", "{'n': 1}", "{}",
          EFFECT_DENY },
        { DENY("if_earlier: {tool: pay, sum: /n, above: 0}"), "pay", "{'n': 0}", "{'n': 1}",
          EFFECT_ALLOW },
        { DENY("unless_earlier: {tool: read}"), "read", "{}", "{}", EFFECT_ALLOW },
    };
    g_autoptr(json_t) ancestors = json_of("[{'id': 'parent', 'until': 1}, {}]");
    const RuleCaller heir = { "lineage", "id", "name", ancestors };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(RuleEngine) engine = engine_at(NULL);
        g_autofree char *rules = g_strconcat(ALL, rows[i].rule, NULL);
        g_assert_cmpint(effect_for(engine, &heir, ALL, rows[i].tool, rows[i].then), ==,
                        EFFECT_ALLOW);
        g_assert_cmpint(effect_for(engine, &heir, rules, "act", rows[i].now), ==, rows[i].effect);
    }
}

static void test_pages_of_history(void)
{
    g_autoptr(RuleEngine) engine = engine_at(NULL);
    g_autofree char *filler = g_strnfill(HISTORY_MAX_PAGE_SIZE, 'a');
    g_autofree char *large = g_strdup_printf("{'a': '%s'}", filler);
    const char *calls[] = { "{}", "{}", large };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        g_assert_cmpint(effect_for(engine, &caller, ALL, "act", calls[i]), ==, EFFECT_ALLOW);
    g_assert_cmpuint(count_calls(engine, 0), ==, 1);
    g_assert_cmpuint(count_calls(engine, 3), ==, 2);
}

static void test_words_of_a_denial(void)
{
    static const struct {
        RuleDecision decision;
        const char *words;
    } rows[] = {
        { { EFFECT_DENY, "stop", LAYER_OWN }, "act is denied by the rule 'stop'" },
        { { EFFECT_DENY, "stop", LAYER_POLICY }, "act is denied by the policy's rule 'stop'" },
        { { EFFECT_DENY, RULE_DEFAULT, LAYER_OWN }, "the file that --rules named" },
        { { EFFECT_DENY, RULE_DEFAULT, LAYER_POLICY }, "in the policy's `rules`" },
    };
    g_autoptr(RuleCall) call = rule_call_new("act", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(rule_fail_denied(call, &rows[i].decision, &error));
        g_assert_cmpstr(error_code(error), ==, "rules.denied");
        g_assert_nonnull(strstr(error->message, rows[i].words));
    }
}

static void test_outcomes_of_statuses(void)
{
    static const unsigned rows[][2] = { { 204, OUTCOME_SUCCEEDED },
                                        { 302, OUTCOME_UNKNOWN },
                                        { 404, OUTCOME_FAILED },
                                        { 500, OUTCOME_UNKNOWN } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        g_assert_cmpuint(rule_outcome_of_status(rows[i][0]), ==, rows[i][1]);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/failure/deciding", test_a_failure_denies_and_leaves_no_trace);
    g_test_add_func("/rules/failure/opening", test_opening_fails_at_each_call);
    g_test_add_func("/rules/failure/erasing", test_listing_and_erasing_fail_at_each_call);
    g_test_add_func("/rules/indexing-in-turns", test_indexing_in_turns);
    g_test_add_func("/rules/slow-patterns", test_slow_patterns_allow_nothing);
    g_test_add_func("/rules/a-damaged-call-still-counts", test_a_damaged_call_still_counts);
    g_test_add_func("/rules/one-earlier-call", test_one_earlier_call);
    g_test_add_func("/rules/pages-of-history", test_pages_of_history);
    g_test_add_func("/rules/words-of-a-denial", test_words_of_a_denial);
    g_test_add_func("/rules/outcomes-of-statuses", test_outcomes_of_statuses);
    return g_test_run();
}
