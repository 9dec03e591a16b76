#include "rules/engine.h"

#include "base/lock.h"
#include "rules/earlier.h"

/* After a revision, new history tests index the old calls in turns of this length. */
#define INDEXING_TURN_MS 250
#define INDEXING_REST_US 1000
/* How far a test that is seldom asked may fall behind its lineage. */
#define REFRESH_INTERVAL 256

struct RuleEngine {
    GMutex lock;
    History *history;
};

/* A layer, and the rules that the call's tool and arguments leave in play. */
typedef struct {
    const RuleSet *set;
    const RuleReading *call;
    GPtrArray *candidates;
} Panel;

RuleEngine *rule_engine_open(const char *path, GError **error)
{
    History *history = history_open(path, error);
    if (!history)
        return NULL;
    RuleEngine *engine = g_new0(RuleEngine, 1);
    g_mutex_init(&engine->lock);
    engine->history = history;
    return engine;
}

void rule_engine_free(RuleEngine *engine)
{
    if (!engine)
        return;
    history_free(engine->history);
    g_mutex_clear(&engine->lock);
    g_free(engine);
}

static bool applies(const Rule *rule, Truth truth)
{
    return truth_holds(truth, rule->effect != EFFECT_ALLOW);
}

/* Needs no lock, so one caller's slow patterns hold up no other. */
static Panel prepare_panel(const RuleQuestion *question, RuleLayer layer)
{
    const RuleReading *call = &question->call->as[layer];
    Panel panel = { call->tool ? question->layers->sets[layer] : NULL, call, g_ptr_array_new() };
    for (size_t i = 0; panel.set && i < panel.set->rule_count; i++) {
        Rule *rule = &panel.set->rules[i];
        if (applies(rule, selector_test(&rule->calls, call)))
            g_ptr_array_add(panel.candidates, rule);
    }
    return panel;
}

static bool history_agrees(Inquiry *inquiry, const Panel *panel, RuleLayer layer, const Rule *rule)
{
    for (size_t i = 0; i < rule->earlier_count; i++) {
        const Earlier *earlier = &rule->earlier[i];
        Truth found = earlier_found(inquiry, panel->set, layer, earlier, panel->call);
        if (!applies(rule, earlier->negated ? truth_not(found) : found))
            return false;
    }
    return true;
}

static RuleDecision decided(RuleEffect effect, const char *rule, RuleLayer layer)
{
    RuleDecision decision = { .effect = effect, .layer = layer };
    g_strlcpy(decision.rule, rule, sizeof decision.rule);
    return decision;
}

static RuleDecision judge_layer(Inquiry *inquiry, const Panel *panel, RuleLayer layer)
{
    for (RuleEffect effect = EFFECT_DENY; effect <= EFFECT_ALLOW; effect++) {
        for (unsigned i = 0; i < panel->candidates->len; i++) {
            const Rule *rule = g_ptr_array_index(panel->candidates, i);
            if (rule->effect == effect && history_agrees(inquiry, panel, layer, rule))
                return decided(effect, rule->id, layer);
        }
    }
    return decided(EFFECT_DENY, RULE_DEFAULT, layer);
}

static RuleDecision judge(Inquiry *inquiry, const Panel panels[static LAYER_COUNT])
{
    RuleDecision strictest = decided(EFFECT_DENY, RULE_DEFAULT, LAYER_OWN);
    bool heard = false;
    for (RuleLayer layer = 0; layer < LAYER_COUNT; layer++) {
        if (!panels[layer].set)
            continue;
        RuleDecision decision = judge_layer(inquiry, &panels[layer], layer);
        if (!heard || decision.effect < strictest.effect)
            strictest = decision;
        heard = true;
    }
    return strictest;
}

static void refresh_all(Inquiry *inquiry, const RuleSet *set, RuleLayer layer)
{
    for (size_t i = 0; set && i < set->rule_count; i++)
        for (size_t j = 0; j < set->rules[i].earlier_count; j++)
            earlier_refresh(inquiry, set, layer, &set->rules[i].earlier[j]);
}

static int64_t record(Inquiry inquiry, const RuleQuestion *question, const char *rule)
{
    int64_t count;
    int64_t entry = history_add(inquiry.history, question->caller, question->call->as, rule,
                                inquiry.now, &count);
    for (RuleLayer layer = 0; layer < LAYER_COUNT && count % REFRESH_INTERVAL == 0; layer++)
        refresh_all(&inquiry, question->layers->sets[layer], layer);
    return entry;
}

static bool take_turn(RuleEngine *engine, const RuleQuestion *question,
                      const Panel panels[static LAYER_COUNT], RuleDecision *ret, bool *ret_paused,
                      GError **error)
{
    LOCK_SCOPE(&engine->lock);
    history_begin(engine->history);
    Inquiry inquiry = { engine->history, question->caller,
                        question->time ? question->time : g_get_real_time(),
                        deadline_in(INDEXING_TURN_MS) };
    *ret = judge(&inquiry, panels);
    *ret_paused = inquiry.paused;
    if (ret->effect == EFFECT_ALLOW && question->asks)
        *ret = decided(EFFECT_ASK, question->asks, LAYER_POLICY);
    if (ret->effect == EFFECT_ASK && question->approved)
        ret->effect = EFFECT_ALLOW;
    if (ret->effect == EFFECT_ALLOW && !inquiry.paused)
        ret->entry = record(inquiry, question, ret->rule);
    return history_end(engine->history, error);
}

bool rule_engine_decide(RuleEngine *engine, const RuleQuestion *question, RuleDecision *ret,
                        GError **error)
{
    Panel panels[LAYER_COUNT];
    for (RuleLayer layer = 0; layer < LAYER_COUNT; layer++)
        panels[layer] = prepare_panel(question, layer);
    bool sound, paused;
    while ((sound = take_turn(engine, question, panels, ret, &paused, error)) && paused)
        g_usleep(INDEXING_REST_US);
    for (RuleLayer layer = 0; layer < LAYER_COUNT; layer++)
        g_ptr_array_unref(panels[layer].candidates);

    if (!sound)
        *ret = decided(EFFECT_DENY, RULE_NO_ANSWER, LAYER_OWN);
    else if (ret->effect == EFFECT_ALLOW && question->permits)
        permit_issue(question->permits, question->call->digest, permit_now(), ret->permit);
    return sound;
}

bool rule_fail_denied(const RuleCall *call, const RuleDecision *decision, GError **error)
{
    const char *tool = rule_call_reading(call, decision->layer)->tool;
    bool policy = decision->layer == LAYER_POLICY;
    const char *whose = policy ? "policy's " : "";
    if (!g_str_equal(decision->rule, RULE_DEFAULT))
        return fail(error, "rules.denied", "%s is denied by the %srule '%s'", tool, whose,
                    decision->rule);
    return fail(error, "rules.denied",
                "%s is denied by the %srule '" RULE_DEFAULT "': no rule allows this call\n"
                "If it is wanted, ask a person to allow it in %s.",
                tool, whose, policy ? "the policy's `rules`" : "the file that --rules named");
}

bool rule_engine_report(RuleEngine *engine, const char *caller_id, int64_t entry,
                        RuleOutcome outcome, GError **error)
{
    LOCK_SCOPE(&engine->lock);
    history_begin(engine->history);
    history_settle(engine->history, caller_id, entry, outcome);
    return history_end(engine->history, error);
}

RuleOutcome rule_outcome_of_status(unsigned status)
{
    return status / 100 == 2   ? OUTCOME_SUCCEEDED
           : status / 100 == 4 ? OUTCOME_FAILED
                               : OUTCOME_UNKNOWN;
}

json_t *rule_engine_history(RuleEngine *engine, const char *lineage, int64_t before, unsigned limit,
                            GError **error)
{
    LOCK_SCOPE(&engine->lock);
    history_begin(engine->history);
    g_autoptr(json_t) calls = history_list(engine->history, lineage, before, limit);
    return history_end(engine->history, error) ? g_steal_pointer(&calls) : NULL;
}

bool rule_engine_erase(RuleEngine *engine, const char *lineage, bool may, bool *ret_kept,
                       GError **error)
{
    LOCK_SCOPE(&engine->lock);
    history_begin(engine->history);
    *ret_kept = history_erase(engine->history, lineage, may);
    return history_end(engine->history, error) && history_empty_journal(engine->history, error);
}
