/* Decisions that rest on earlier calls. */
#include <sqlite3.h>

#include "base/file.h"
#include "govern/caller.h"
#include "rules_support.h"
#include "sandbox/rules.h"

#define SECOND INT64_C(1000000)
#define ALL "rules:\n- {id: all, effect: allow, tool: '*'}\n"
#define DENY(rest) "- {id: stop, effect: deny, tool: act, " rest "}\n"
#define ONCE DENY("if_earlier: {tool: act, same: [/id]}")
#define READ_FIRST DENY("unless_earlier: {tool: read, same: [/id], outcome: succeeded}")
#define RACERS 8

typedef struct {
    RuleEngine *engine;
    RuleLayers layers;
    RuleCaller caller;
    int64_t time;
    int64_t entry; /* of the last call */
} World;

static World world_of(const char *rules, const char *path)
{
    return (World){
        engine_at(path), { { rules_of(rules) } }, { "lineage", "first", "name" }, 1000000 * SECOND
    };
}

static void world_clear(World *world)
{
    rule_engine_free(world->engine);
    rule_layers_clear(&world->layers);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(World, world_clear)

static void revise(World *world, RuleLayer layer, const char *rules)
{
    rule_set_unref(world->layers.sets[layer]);
    world->layers.sets[layer] = rules_of(rules);
}

static RuleDecision ask(World *w, const char *tool, const char *arguments, bool approved)
{
    RuleQuestion question = { &w->layers, &w->caller, .approved = approved, .time = w->time };
    RuleDecision decision = decide(w->engine, question, tool, arguments);
    w->entry = decision.entry;
    return decision;
}

static void report(World *world, int64_t entry, RuleOutcome outcome)
{
    g_assert_true(rule_engine_report(world->engine, world->caller.id, entry, outcome, NULL));
}

#define ALLOWED(tool, arguments)                                                                   \
    g_assert_cmpint(ask(&w, tool, arguments, false).effect, ==, EFFECT_ALLOW)
#define DENIED(tool, arguments)                                                                    \
    g_assert_cmpint(ask(&w, tool, arguments, false).effect, ==, EFFECT_DENY)

static void test_precedence(void)
{
    g_auto(World) w = world_of("rules:\n- {id: a, effect: allow, tool: [x, y, z]}\n"
                               "- {id: b, effect: ask, tool: [y, z]}\n"
                               "- {id: c, effect: deny, tool: z}",
                               NULL);
    ALLOWED("x", "{}");
    g_assert_cmpint(ask(&w, "y", "{}", false).effect, ==, EFFECT_ASK);
    g_assert_cmpint(ask(&w, "y", "{}", true).effect, ==, EFFECT_ALLOW);
    RuleDecision denied = ask(&w, "z", "{}", true), unknown = ask(&w, "w", "{}", true);
    g_assert_true(denied.effect == EFFECT_DENY && g_str_equal(denied.rule, "c"));
    g_assert_true(unknown.effect == EFFECT_DENY && g_str_equal(unknown.rule, RULE_DEFAULT));
    g_autoptr(json_t) history = rule_engine_history(w.engine, "lineage", 0, 10, NULL);
    g_assert_cmpuint(json_array_size(history), ==, 2);
}

static void test_only_once(void)
{
    g_auto(World) w = world_of(ALL ONCE, NULL);
    ALLOWED("act", "{'id': 7}");
    int64_t pending = w.entry;
    DENIED("act", "{'id': 7}");
    DENIED("act", "{'id': '7'}");
    DENIED("act", "{'id': 7.0}");
    DENIED("act", "{'id': [7]}");
    DENIED("act", "{'id': 1234567890123456789.0}");
    DENIED("act", "{}");
    report(&w, pending, OUTCOME_UNSENT);
    ALLOWED("act", "{'id': 7}");
    report(&w, w.entry, OUTCOME_FAILED);
    report(&w, w.entry, OUTCOME_UNSENT);
    DENIED("act", "{'id': 7}");

    revise(&w, LAYER_OWN, ALL DENY("if_earlier: {tool: act, same: [/id], outcome: succeeded}"));
    ALLOWED("act", "{'id': 7}");
    int64_t lost = w.entry;
    DENIED("act", "{'id': 7}");
    report(&w, lost, OUTCOME_UNKNOWN);
    DENIED("act", "{'id': 7}");
}

static void test_read_first(void)
{
    g_auto(World) w = world_of(ALL READ_FIRST, NULL);
    for (RuleOutcome outcome = OUTCOME_FAILED; outcome < OUTCOME_COUNT; outcome++) {
        ALLOWED("read", "{'id': 'a'}");
        report(&w, w.entry, outcome);
    }
    ALLOWED("read", "{}");
    report(&w, w.entry, OUTCOME_SUCCEEDED);
    ALLOWED("read", "{'id': 'a'}");
    int64_t read = w.entry;
    g_assert_true(rule_engine_report(w.engine, "a stranger", read, OUTCOME_SUCCEEDED, NULL));
    DENIED("act", "{'id': 'a'}");
    report(&w, read, OUTCOME_SUCCEEDED);
    ALLOWED("act", "{'id': 'a'}");
    DENIED("act", "{'id': 'b'}");
}

static void test_relatives(void)
{
    g_auto(World) w = world_of(ALL READ_FIRST, NULL);
    ALLOWED("read", "{'id': 'before'}");
    report(&w, w.entry, OUTCOME_SUCCEEDED);
    g_autoptr(json_t) ancestors = json_pack("[{ss sI}]", "id", "first", "until", w.time++);
    ALLOWED("read", "{'id': 'after'}");
    report(&w, w.entry, OUTCOME_SUCCEEDED);

    w.caller = (RuleCaller){ "lineage", "fork", "name", ancestors };
    ALLOWED("act", "{'id': 'before'}");
    DENIED("act", "{'id': 'after'}");
    w.caller = (RuleCaller){ "lineage", "cousin", "name" };
    DENIED("act", "{'id': 'before'}");
    revise(&w, LAYER_OWN, ALL ONCE);
    DENIED("act", "{'id': 'before'}");

    w.caller = (RuleCaller){ "another", "stranger", "name" };
    revise(&w, LAYER_OWN, "history: host\n" ALL ONCE);
    DENIED("act", "{'id': 'before'}");
    revise(&w, LAYER_OWN, "history: host\n" ALL READ_FIRST);
    DENIED("act", "{'id': 'before'}");
    revise(&w, LAYER_OWN, ALL ONCE);
    ALLOWED("act", "{'id': 'before'}");
}

static void test_nothing_out_after_a_private_read(void)
{
    g_auto(World) w =
        world_of(ALL DENY("if_earlier: {tool: 'files__*', when: {/path: {beneath: /hr}}}"), NULL);
    ALLOWED("files__read", "{'path': '/docs/a'}");
    ALLOWED("act", "{}");
    ALLOWED("files__read", "{'path': ['/hr/pay']}");
    DENIED("act", "{}");
}

static void test_counts(void)
{
    g_auto(World) w = world_of(ALL DENY("if_earlier: {tool: act, at_least: 2, within: 1m}"), NULL);
    ALLOWED("act", "{}");
    report(&w, w.entry, OUTCOME_SUCCEEDED);
    w.time += 30 * SECOND;
    ALLOWED("act", "{}");
    w.time += 29 * SECOND;
    DENIED("act", "{}");
    w.time += SECOND;
    ALLOWED("act", "{}");
    DENIED("act", "{}");
}

static void test_sums(void)
{
    g_auto(World) w = world_of(
        ALL DENY("if_earlier: {tool: act, same_as: {/to: /to}, sum: /n, above: 0.3, within: 1h}"),
        NULL);
    DENIED("act", "{'to': 'a', 'n': 1}");
    ALLOWED("act", "{'to': 'a', 'n': 0.1}");
    ALLOWED("act", "{'to': 'a', 'n': 0.2}");
    DENIED("act", "{'to': 'a', 'n': 0.0001}");
    DENIED("act", "{'to': 'a', 'n': -1}");
    DENIED("act", "{'to': 'b', 'n': '0'}");
    ALLOWED("act", "{'to': 'b', 'n': 0.3}");
    w.time += 3600 * SECOND;
    ALLOWED("act", "{'to': 'a', 'n': 0.3}");
}

static void test_policy_is_only_narrowed(void)
{
    g_auto(World) w = world_of(ALL, NULL);
    revise(&w, LAYER_POLICY,
           "tools: {read: {method: GET, host: a.test, path: '/{id}'}}\n" ALL READ_FIRST);
    g_assert_cmpint(ask(&w, "act", "{'id': 'a'}", false).layer, ==, LAYER_POLICY);
    DENIED("act", "{'id': 'a'}");

    /* Giving the policy's name to another request earns nothing. */
    revise(&w, LAYER_OWN, "tools: {read: {method: GET, host: b.test, path: '/{id}'}}\n" ALL);
    for (const char *const *host = (const char *[]){ "b.test", "a.test", NULL }; *host; host++) {
        DENIED("act", "{'id': 'a'}");
        g_autoptr(RuleCall) call =
            rule_call_from_http(&w.layers, &(RuleRequest){ "GET", *host, 443, "/a" }, NULL);
        RuleDecision read;
        g_assert_true(rule_engine_decide(w.engine, &(RuleQuestion){ &w.layers, &w.caller, call },
                                         &read, NULL));
        report(&w, read.entry, OUTCOME_SUCCEEDED);
    }
    ALLOWED("act", "{'id': 'a'}");
    revise(&w, LAYER_OWN, ALL ONCE);
    DENIED("act", "{'id': 'a'}");
}

/* The indexes must agree with a plain count, whatever the order of calls, reports and revisions. */
static void test_against_a_model(void)
{
    g_auto(World) w = world_of(ALL, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    struct {
        int id;
        int64_t time, entry;
        RuleOutcome outcome;
    } calls[1500];
    int made = 0, limit = 0, window = 0;
    for (size_t step = 0; step < G_N_ELEMENTS(calls); step++) {
        if (step % 100 == 0) {
            limit = g_rand_int_range(random, 1, 6), window = g_rand_int_range(random, 1, 40);
            g_autofree char *rules = g_strdup_printf(
                ALL DENY("if_earlier: {tool: [act, t%zu], same: [/id], outcome: succeeded, "
                         "at_least: %d, within: %ds}"),
                step % 300, limit, window);
            revise(&w, LAYER_OWN, rules);
        }
        w.time += g_rand_int_range(random, 0, 2) * SECOND;
        int id = g_rand_int_range(random, 0, 4), count = 0;
        for (int i = 0; i < made; i++)
            count += calls[i].id == id && calls[i].time > w.time - window * SECOND &&
                     calls[i].outcome != OUTCOME_FAILED && calls[i].outcome != OUTCOME_UNSENT;
        g_autofree char *arguments = g_strdup_printf("{'id': %d}", id);
        g_assert_cmpint(ask(&w, "act", arguments, false).effect == EFFECT_DENY, ==, count >= limit);
        if (w.entry)
            calls[made++] = (__typeof__(*calls)){ id, w.time, w.entry };
        int late = g_rand_int_range(random, MAX(made - 5, 0), made);
        RuleOutcome outcome = (RuleOutcome)g_rand_int_range(random, 1, OUTCOME_COUNT);
        report(&w, calls[late].entry, outcome);
        calls[late].outcome = calls[late].outcome ? calls[late].outcome : outcome;
    }
}

static void *race(void *shared)
{
    World w = *(World *)shared;
    size_t won = 0;
    for (int id = 0; id < 200; id++) {
        g_autofree char *arguments = g_strdup_printf("{'id': %d}", id);
        won += ask(&w, "act", arguments, false).effect == EFFECT_ALLOW;
    }
    return GSIZE_TO_POINTER(won);
}

static void test_race(void)
{
    g_auto(World) w = world_of(ALL ONCE, NULL);
    GThread *racers[RACERS];
    size_t won = 0;
    for (size_t i = 0; i < RACERS; i++)
        racers[i] = g_thread_new("racer", race, &w);
    for (size_t i = 0; i < RACERS; i++)
        won += GPOINTER_TO_SIZE(g_thread_join(racers[i]));
    g_assert_cmpuint(won, ==, 200);
}

static void test_a_held_call_is_not_history(void)
{
    g_auto(World) w = world_of(ALL DENY("unless_earlier: {tool: read}"), NULL);
    RuleQuestion held = { &w.layers, &w.caller, .asks = "outside" };
    RuleDecision decision = decide(w.engine, held, "read", "{}");
    g_assert_true(decision.effect == EFFECT_ASK && g_str_equal(decision.rule, "outside"));
    DENIED("act", "{}");
    held.approved = true;
    g_assert_cmpint(decide(w.engine, held, "act", "{}").effect, ==, EFFECT_DENY);
    g_assert_cmpint(decide(w.engine, held, "read", "{}").effect, ==, EFFECT_ALLOW);
    ALLOWED("act", "{}");
}

static bool stays_after_erasing(World *world, const char *lineage, bool may)
{
    bool kept;
    g_assert_true(rule_engine_erase(world->engine, lineage, may, &kept, NULL));
    return kept;
}

static void test_erasing(void)
{
    g_auto(World) w = world_of(ALL ONCE, NULL);
    const RuleCaller callers[] = { { "other", "second", "name" },
                                   { "agent", "agent", "name" },
                                   w.caller };
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        w.caller = callers[i];
        ALLOWED("act", "{'id': 1}");
        DENIED("act", "{'id': 1}");
    }
    g_assert_true(stays_after_erasing(&w, "lineage", false));
    g_assert_true(stays_after_erasing(&w, "agent", true));
    g_assert_false(stays_after_erasing(&w, "lineage", true));
    ALLOWED("act", "{'id': 1}");
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        w.caller = callers[i];
        DENIED("act", "{'id': 1}");
    }

    revise(&w, LAYER_OWN, "history: host\n" ALL ONCE);
    ALLOWED("act", "{'id': 2}");
    g_assert_true(stays_after_erasing(&w, "lineage", true));
}

static void test_a_tenant_cannot_read_everyones_history(void)
{
    g_autoptr(RuleSet) everyones = rules_of("history: host\n" ALL ONCE);
    g_autoptr(RuleSet) own = rules_of(ALL ONCE);
    Caller keeper = caller_of_owner(NULL), tenant = caller_of_owner("tenant@example.test");
    caller_set_current(&keeper);
    g_assert_true(rules_check_own(rule_set_document(everyones), NULL));
    caller_set_current(&tenant);
    g_assert_true(rules_check_own(rule_set_document(own), NULL));
    g_assert_false(rules_check_own(rule_set_document(everyones), NULL));
    caller_set_current(NULL);
}

static void run_sql(const char *path, const char *sql)
{
    sqlite3 *db;
    g_assert_cmpint(sqlite3_open(path, &db), ==, SQLITE_OK);
    g_assert_cmpint(sqlite3_exec(db, sql, NULL, NULL, NULL), ==, SQLITE_OK);
    sqlite3_close(db);
}

static void test_stored_history(void)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, "history.db", NULL);
    g_autofree char *sql =
        file_read(g_test_get_filename(G_TEST_DIST, "fixtures", "history-v1.sql", NULL), 1 << 16,
                  &(size_t){ 0 }, NULL);
    run_sql(path, sql);
    for (int opening = 0; opening < 2; opening++) {
        g_auto(World) w = world_of(ALL ONCE, path);
        DENIED("act", "{'id': 'indexed'}");
        DENIED("act", "{'id': 'stored'}");
        g_assert_cmpint(ask(&w, "act", "{'id': 'new'}", false).effect == EFFECT_DENY, ==, opening);
    }

    g_auto(World) w = world_of(ALL, path);
    g_autoptr(RuleCall) call = rule_call_new("act", NULL);
    g_autoptr(GError) full = NULL;
    g_autoptr(GError) newer = NULL;
    RuleDecision decision;
    run_sql(path, "UPDATE lineages SET size = 1 << 30; PRAGMA user_version = 2");
    g_assert_false(rule_engine_decide(w.engine, &(RuleQuestion){ &w.layers, &w.caller, call },
                                      &decision, &full));
    g_assert_true(error_is(full, "history.full") && decision.effect == EFFECT_DENY);
    g_assert_null(rule_engine_open(path, &newer));
    g_assert_true(error_is(newer, "history.incompatible"));
    path_remove(folder, NULL);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/precedence", test_precedence);
    g_test_add_func("/rules/only-once", test_only_once);
    g_test_add_func("/rules/read-first", test_read_first);
    g_test_add_func("/rules/relatives", test_relatives);
    g_test_add_func("/rules/nothing-out-after-a-private-read",
                    test_nothing_out_after_a_private_read);
    g_test_add_func("/rules/counts", test_counts);
    g_test_add_func("/rules/sums", test_sums);
    g_test_add_func("/rules/policy-is-only-narrowed", test_policy_is_only_narrowed);
    g_test_add_func("/rules/against-a-model", test_against_a_model);
    g_test_add_func("/rules/race", test_race);
    g_test_add_func("/rules/a-held-call-is-not-history", test_a_held_call_is_not_history);
    g_test_add_func("/rules/erasing", test_erasing);
    g_test_add_func("/rules/a-tenant-cannot-read-everyones-history",
                    test_a_tenant_cannot_read_everyones_history);
    g_test_add_func("/rules/stored-history", test_stored_history);
    return g_test_run();
}
