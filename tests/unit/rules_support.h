/* rules_support.h - what the tests of call rules share. JSON here is written with ' for ". */
#pragma once

#include "rules/engine.h"

static inline json_t *json_of(const char *text)
{
    g_autofree char *proper = g_strdelimit(g_strdup(text), "'", '"');
    json_t *value = json_loads(proper, JSON_DECODE_ANY, NULL);
    g_assert_nonnull(value);
    return value;
}

static inline RuleSet *rules_of(const char *text)
{
    g_autoptr(GError) error = NULL;
    RuleSet *set = rule_set_parse("rules", text, &error);
    g_assert_no_error(error);
    return set;
}

static inline RuleEngine *engine_at(const char *path)
{
    g_autoptr(GError) error = NULL;
    RuleEngine *engine = rule_engine_open(path, &error);
    g_assert_no_error(error);
    return engine;
}

static inline RuleDecision decide(RuleEngine *engine, RuleQuestion question, const char *tool,
                                  const char *arguments)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) json = json_of(arguments);
    g_autoptr(RuleCall) call = rule_call_new(tool, json);
    RuleDecision decision;
    question.call = call;
    bool decided = rule_engine_decide(engine, &question, &decision, &error);
    g_assert_no_error(error);
    g_assert_true(decided);
    g_assert_cmpint(decision.entry != 0, ==, decision.effect == EFFECT_ALLOW);
    return decision;
}
