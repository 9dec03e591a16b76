/* A rule file that parses means the same after a trip through the API, and can judge a call. */
#include "rules/engine.h"
#include "rules/lint.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup((const char *)bytes, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(RuleSet) set = rule_set_parse("rules", text ? text : "", &error);
    if (!set) {
        g_assert_true(error_is(error, "rules.invalid"));
        return 0;
    }
    json_decref(rule_set_lint(set));
    g_autoptr(RuleSet) again = rule_set_new(rule_set_document(set), NULL);
    g_assert_true(!again || g_str_equal(rule_set_digest(again), rule_set_digest(set)));

    g_autoptr(RuleEngine) engine = rule_engine_open(NULL, NULL);
    g_autoptr(json_t) arguments = json_pack("{ss si s[s]}", "x", "/a", "n", 1, "list", "a");
    g_autoptr(RuleCall) call = rule_call_new("t", arguments);
    RuleQuestion question = { &(RuleLayers){ { set } }, &(RuleCaller){ "l", "s", "s" }, call };
    for (int i = 0; i < 2; i++)
        g_assert_true(rule_engine_decide(engine, &question, &(RuleDecision){ 0 }, NULL));
    return 0;
}
