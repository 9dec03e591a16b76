/* `kosa8 rules test`: replays calls against a rule file, with a history that lasts for the run. */
#include "base/file.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/rules.h"
#include "cli/table.h"
#include "rules/engine.h"

#define MAX_CALLS_FILE_SIZE (256 << 20)

typedef struct {
    RuleEngine *engine;
    RuleLayers layers;
    int64_t time; /* stands still, but for each line's "after" */
} Replay;

static const Field fields[] = {
    { "tool", FIELD_STRING, true },
    { "arguments", FIELD_OBJECT },
    { "outcome", FIELD_STRING },
    { "after", FIELD_STRING },
    { "sandbox", FIELD_STRING },
    { "expect", FIELD_STRING },
    { 0 },
};

static bool read_outcome(const json_t *line, RuleOutcome *ret, GError **error)
{
    const char *word = json_get_string(line, "outcome");
    for (*ret = 0; *ret < OUTCOME_COUNT; (*ret)++)
        if (g_str_equal(word ? word : "succeeded", rule_outcome_word(*ret)))
            return true;
    return fail(error, "calls.invalid",
                "'%.80s' is not an outcome\nWrite succeeded, failed, unknown, pending or unsent.",
                word);
}

static bool decide(Replay *replay, const json_t *line, RuleDecision *ret, GError **error)
{
    RuleOutcome outcome;
    int64_t after_ms = 0;
    const char *after = json_get_string(line, "after"), *sandbox = json_get_string(line, "sandbox");
    if (!json_check_fields(line, fields, error) || !read_outcome(line, &outcome, error) ||
        (after && !text_parse_duration("'after'", after, &after_ms, error)))
        return false;
    replay->time += MIN(after_ms, (INT64_MAX - replay->time) / 1000) * 1000;

    const json_t *arguments = json_object_get(line, "arguments");
    g_autoptr(RuleCall) call =
        rule_call_new(json_get_string(line, "tool"), json_is_object(arguments) ? arguments : NULL);
    RuleCaller caller = { "test", sandbox ? sandbox : "test", "test" };
    RuleQuestion question = { &replay->layers, &caller, call, .time = replay->time };
    return rule_engine_decide(replay->engine, &question, ret, error) &&
           (!ret->entry ||
            rule_engine_report(replay->engine, caller.id, ret->entry, outcome, error));
}

/* Adds the line's result to `results`. */
static bool replay_line(Replay *replay, const char *text, size_t number, json_t *results,
                        GError **error)
{
    json_error_t problem;
    g_autoptr(json_t) line = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    RuleDecision decision;
    if (!json_is_object(line))
        return fail(error, "calls.invalid",
                    "%s\nWrite each call on one line, as {\"tool\": \"NAME\", \"arguments\": {}}.",
                    line ? "this is not a JSON object" : problem.text);
    if (!decide(replay, line, &decision, error))
        return false;
    json_array_append_new(results,
                          json_pack("{sI sO ss ss ss*}", "line", (json_int_t)number, "tool",
                                    json_object_get(line, "tool"), "decision",
                                    rule_effect_word(decision.effect), "rule", decision.rule,
                                    "expect", json_get_string(line, "expect")));
    return true;
}

static json_t *replay_file(RuleSet *set, const char *path, GError **error)
{
    g_autofree char *text =
        file_read_text(g_str_equal(path, "-") ? "/dev/stdin" : path, MAX_CALLS_FILE_SIZE, error);
    g_autoptr(RuleEngine) engine = text ? rule_engine_open(NULL, error) : NULL;
    if (!engine)
        return NULL;
    Replay replay = { engine, { { set } }, g_get_real_time() };
    g_autoptr(json_t) results = json_array();
    char *rest = text;
    for (size_t number = 1; rest; number++) {
        char *line = g_strstrip(strsep(&rest, "\n"));
        if (*line && !replay_line(&replay, line, number, results, error)) {
            g_autofree char *safe_path = text_escape(path, -1);
            g_prefix_error(error, "%s:%zu: ", safe_path, number);
            return NULL;
        }
    }
    if (json_array_size(results) == 0)
        return fail_null(error, "calls.invalid",
                         "%s holds no calls\nCheck that it is the right file.", path);
    return g_steal_pointer(&results);
}

/* A line may expect a decision, or the rule that makes it. */
static bool is_expected(const char *path, const json_t *result)
{
    const char *expected = json_get_string(result, "expect");
    const char *decision = json_get_string(result, "decision");
    const char *rule = json_get_string(result, "rule");
    if (!expected || g_str_equal(expected, decision) || g_str_equal(expected, rule))
        return true;
    print_notice("%s:%" G_GINT64_FORMAT ": expected %s, but got %s by the rule '%s'", path,
                 json_get_integer(result, "line", 0), expected, decision, rule);
    return false;
}

static bool run_test(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 2, 2, error))
        return false;
    g_autoptr(RuleSet) set = rule_set_load(call->args[0], error);
    g_autoptr(json_t) results = set ? replay_file(set, call->args[1], error) : NULL;
    if (!results)
        return false;
    g_autoptr(Table) table = table_new("LINE", "TOOL", "DECISION", "RULE", NULL);
    size_t index;
    json_t *result;
    json_array_foreach (results, index, result) {
        if (!is_expected(call->args[1], result))
            call->exit_status = 1;
        g_autoptr(json_t) brief =
            json_pack("{sO sO}", "decision", json_object_get(result, "decision"), "rule",
                      json_object_get(result, "rule"));
        if (call->json)
            print_json_line(brief);
        table_add_format(table, "%" G_GINT64_FORMAT, json_get_integer(result, "line", 0));
        table_add(table, json_get_string(result, "tool"));
        table_add(table, json_get_string(result, "decision"));
        table_add(table, json_get_string(result, "rule"));
    }
    if (!call->json)
        table_print(table);
    return true;
}

const Command rules_test_command = {
    .name = "test",
    .summary = "Replay calls against a rule file, and show each decision",
    .usage = "FILE CALLS.jsonl",
    .example = "kosa8 rules test rules.yaml calls.jsonl",
    .run = run_test,
    .reports = true,
};
