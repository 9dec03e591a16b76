#include "sandbox/rules/terms.h"

#include "base/file.h"
#include "base/lock.h"

#define FOLDER "rules"

Terms *terms_new(void)
{
    return g_atomic_rc_box_new0(Terms);
}

Terms *terms_ref(Terms *terms)
{
    return terms ? g_atomic_rc_box_acquire(terms) : NULL;
}

static void terms_clear(void *data)
{
    Terms *terms = data;
    rule_layers_clear(&terms->layers);
    json_decref(terms->who);
}

void terms_unref(Terms *terms)
{
    if (terms)
        g_atomic_rc_box_release_full(terms, terms_clear);
}

/* A daemon has one. It opens at first need, so a damaged history stops only the calls it judges. */
static RuleEngine *engine_at(const char *home, GError **error)
{
    static GMutex lock;
    static RuleEngine *engine;
    LOCK_SCOPE(&lock);
    if (engine)
        return engine;
    g_autofree char *folder = g_build_filename(home, FOLDER, NULL);
    g_autofree char *path = g_build_filename(folder, "history.db", NULL);
    if (folder_make(folder, error) && folder_sync(home, error))
        engine = rule_engine_open(path, error);
    return engine;
}

/* Takes `detail`. */
static bool append(const Terms *terms, const char *action, const char *status, json_t *detail,
                   GError **error)
{
    g_autoptr(json_t) owned = detail;
    const char *name = json_get_string(terms->who, "name");
    g_autoptr(json_t) refs = json_pack("{ss*}", "owner", json_get_string(terms->who, "owner"));
    AuditEvent event = {
        terms->in_sandbox ? "guest" : "agent", name, action, name, status, owned, refs
    };
    return audit_log_append(terms->audit, &event, NULL, error);
}

/* The call is refused whether or not the log can take it. */
void terms_log(const Terms *terms, const char *action, json_t *detail)
{
    g_autoptr(GError) error = NULL;
    if (!append(terms, action, "denied", detail, &error))
        g_message("cannot audit %s of %s: %s", action, json_get_string(terms->who, "name"),
                  error->message);
}

static json_t *describe(const Terms *terms, const RuleCall *call, const char *host,
                        const RuleDecision *decision)
{
    const RuleReading *reading = rule_call_reading(call, decision->layer);
    const RuleSet *set = terms->layers.sets[decision->layer];
    g_autofree char *arguments = json_canonical(reading->arguments);
    g_autofree char *concealed = audit_conceal(arguments, strlen(arguments));
    return json_pack("{ss ss* sb ss ss ss*}", "rule", decision->rule, "rules",
                     set ? rule_set_digest(set) : NULL, "policy", decision->layer == LAYER_POLICY,
                     "tool", reading->tool, "arguments", concealed, "host", host);
}

bool terms_decide(const Terms *terms, RuleQuestion question, const char *host, RuleDecision *ret,
                  GError **error)
{
    RuleCaller caller = { json_get_string(terms->who, "lineage"), json_get_string(terms->who, "id"),
                          json_get_string(terms->who, "name"),
                          json_object_get(terms->who, "ancestors") };
    question.layers = &terms->layers;
    question.caller = &caller;
    *ret = (RuleDecision){ .effect = EFFECT_DENY, .rule = RULE_NO_ANSWER };
    RuleEngine *engine = engine_at(terms->home, error);
    bool decided = engine && rule_engine_decide(engine, &question, ret, error);
    if (ret->effect == EFFECT_ALLOW && question.approved &&
        !append(terms, "rules.release", "ok", describe(terms, question.call, host, ret), error)) {
        terms_report(terms, ret->entry, OUTCOME_UNSENT);
        *ret = (RuleDecision){ .effect = EFFECT_DENY, .rule = RULE_NO_ANSWER };
        return false;
    }
    if (ret->effect != EFFECT_ALLOW)
        terms_log(terms, ret->effect == EFFECT_ASK ? "rules.ask" : "rules.deny",
                  describe(terms, question.call, host, ret));
    return decided;
}

void terms_report(const Terms *terms, int64_t entry, RuleOutcome outcome)
{
    g_autoptr(GError) error = NULL;
    RuleEngine *engine = engine_at(terms->home, &error);
    if (!engine ||
        !rule_engine_report(engine, json_get_string(terms->who, "id"), entry, outcome, &error))
        g_message("a call stays pending: %s", error->message);
}

json_t *terms_history(const Terms *terms, int64_t before, unsigned limit, GError **error)
{
    RuleEngine *engine = engine_at(terms->home, error);
    const char *lineage = json_get_string(terms->who, "lineage");
    return engine ? rule_engine_history(engine, lineage, before, limit, error) : NULL;
}

bool terms_erase_history(const char *home, const char *lineage, bool may, bool *ret_kept,
                         GError **error)
{
    g_autofree char *folder = g_build_filename(home, FOLDER, NULL);
    *ret_kept = false;
    if (!g_file_test(folder, G_FILE_TEST_EXISTS))
        return true;
    RuleEngine *engine = engine_at(home, error);
    return engine && rule_engine_erase(engine, lineage, may, ret_kept, error);
}
