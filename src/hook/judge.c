#include "hook/judge.h"

/* Past this the oldest is forgotten, and so stays pending in the history. */
#define MAX_AWAITED 65536

typedef struct {
    char *key;
    int64_t entry;
    char permit[PERMIT_SIZE];
    GList link;
} Awaited;

struct Judge {
    RuleLayers layers;
    RuleEngine *engine;
    Permits *permits;
    AuditLog *log;

    GMutex lock;
    GTree *awaited; /* the allowed requests whose responses have not come */
    GQueue by_age;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

Judge *judge_new(RuleSet *rules, RuleEngine *engine, Permits *permits, AuditLog *log)
{
    Judge *judge = g_new(Judge, 1);
    *judge = (Judge){ .layers.sets[LAYER_OWN] = rules,
                      .engine = engine,
                      .permits = permits,
                      .log = log,
                      .awaited = g_tree_new(compare_keys) };
    g_mutex_init(&judge->lock);
    return judge;
}

static void forget(Judge *judge, Awaited *awaited)
{
    g_tree_remove(judge->awaited, awaited->key);
    g_queue_unlink(&judge->by_age, &awaited->link);
    g_free(awaited->key);
    g_free(awaited);
}

void judge_free(Judge *judge)
{
    while (judge->by_age.head)
        forget(judge, judge->by_age.head->data);
    g_tree_unref(judge->awaited);
    g_mutex_clear(&judge->lock);
    g_free(judge);
}

static char *key_of(RequestId id)
{
    return g_strdup_printf("%zu %s%s", strlen(id.sandbox), id.sandbox, id.request);
}

static void await_response(Judge *judge, RequestId id, const RuleDecision *decision)
{
    Awaited *awaited = g_new(Awaited, 1);
    *awaited = (Awaited){ key_of(id), decision->entry, .link.data = awaited };
    g_strlcpy(awaited->permit, decision->permit, sizeof awaited->permit);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&judge->lock);
    Awaited *namesake = g_tree_lookup(judge->awaited, awaited->key);
    if (namesake || judge->by_age.length == MAX_AWAITED)
        forget(judge, namesake ? namesake : judge->by_age.head->data);
    g_tree_insert(judge->awaited, awaited->key, awaited);
    g_queue_push_tail_link(&judge->by_age, &awaited->link);
}

static bool take_awaited(Judge *judge, RequestId id, Awaited *ret)
{
    g_autofree char *key = key_of(id);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&judge->lock);
    Awaited *awaited = g_tree_lookup(judge->awaited, key);
    if (!awaited)
        return false;
    *ret = *awaited;
    forget(judge, awaited);
    return true;
}

static bool log_decision(Judge *judge, RequestId id, const RuleCall *call,
                         const RuleDecision *decision, GError **error)
{
    bool allowed = decision->effect == EFFECT_ALLOW;
    g_autoptr(json_t) detail =
        json_pack("{s:s, s:s, s:s*}", "rule", decision->rule, "request", id.request, "tool",
                  call ? call->as[LAYER_OWN].tool : NULL);
    AuditEvent event = { .actor_kind = "guest",
                         .actor = id.sandbox,
                         .action = allowed ? "rules.allow" : "rules.deny",
                         .target = id.sandbox,
                         .status = allowed ? "ok" : "denied",
                         .detail = detail };
    return audit_log_append(judge->log, &event, NULL, error);
}

bool judge_request(Judge *judge, RequestId id, const RuleRequest *request, RuleDecision *ret,
                   GError **error)
{
    g_autoptr(GError) refusal = NULL;
    g_autoptr(RuleCall) call =
        request ? rule_call_from_http(&judge->layers, request, &refusal) : NULL;
    RuleDecision decision = { .effect = EFFECT_DENY };
    RuleCaller caller = { .lineage = id.sandbox, .id = id.sandbox, .name = id.sandbox };
    RuleQuestion question = { &judge->layers, &caller, call, judge->permits };
    if (!call)
        g_strlcpy(decision.rule, refusal ? rule_for_refusal(refusal) : RULE_UNREADABLE,
                  sizeof decision.rule);
    else if (!rule_engine_decide(judge->engine, &question, &decision, error))
        return false;

    bool allowed = decision.effect == EFFECT_ALLOW;
    if (!log_decision(judge, id, call, &decision, error)) {
        if (allowed)
            rule_engine_report(judge->engine, id.sandbox, decision.entry, OUTCOME_UNSENT, NULL);
        return false;
    }
    if (allowed)
        await_response(judge, id, &decision);
    *ret = decision;
    return true;
}

/* Such a report is made like a permit, so that no upstream can forge one. */
static bool proves_unsent(Judge *judge, const char *report, const char *permit)
{
    g_autofree char *statement = g_strconcat("unsent ", permit, NULL);
    g_autofree char *digest = digest_hex_of(statement, strlen(statement));
    return report && permit_redeem(judge->permits, report, digest, permit_now(), NULL);
}

bool judge_response(Judge *judge, RequestId id, unsigned status, const char *report, GError **error)
{
    Awaited awaited;
    if (!take_awaited(judge, id, &awaited))
        return true;
    RuleOutcome outcome = proves_unsent(judge, report, awaited.permit)
                              ? OUTCOME_UNSENT
                              : rule_outcome_of_status(status);
    return rule_engine_report(judge->engine, id.sandbox, awaited.entry, outcome, error);
}
