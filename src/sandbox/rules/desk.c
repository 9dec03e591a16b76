#include "sandbox/rules/desk.h"

#include "base/fd.h"
#include "base/lock.h"
#include "crypto/hex.h"
#include "crypto/random.h"
#include "egress/tally.h"
#include "govern/caller.h"
#include "rules/held.h"
#include "rules/line.h"

struct Desk {
    GMutex revision;
    GMutex lock;
    Terms *terms;
    Deadline paid_until; /* each denial moves it on */
};

Desk *desk_new(void)
{
    return g_new0(Desk, 1);
}

void desk_free(Desk *desk)
{
    terms_unref(desk->terms);
    g_free(desk);
}

Terms *desk_terms(Desk *desk)
{
    LOCK_SCOPE(&desk->lock);
    return terms_ref(desk->terms);
}

void desk_set_terms(Desk *desk, Terms *terms)
{
    LOCK_SCOPE(&desk->lock);
    g_autoptr(Terms) old = desk->terms;
    desk->terms = terms_ref(terms);
}

GMutex *desk_revision_lock(Desk *desk)
{
    return &desk->revision;
}

static void pay_for_denial(Desk *desk)
{
    g_mutex_lock(&desk->lock);
    desk->paid_until = MAX(desk->paid_until, deadline_in(0)) + DESK_MS_FOR_A_DENIAL;
    int wait = deadline_left(desk->paid_until) - DESK_DENIALS_AT_ONCE * DESK_MS_FOR_A_DENIAL;
    g_mutex_unlock(&desk->lock);
    if (wait > 0)
        g_usleep((gulong)wait * 1000);
}

static json_t *refusal_of(const char *rule, const GError *error)
{
    g_autofree char *cause = error_cause(error);
    return json_pack("{ss ss ss+ ss*}", "rule", rule, "code", error_code(error), "message",
                     "kosa8: ", cause, "fix", error_fix(error));
}

/* The empty answer stands for "no-answer": the cause of a failure is not for the guest. */
static json_t *judge(const Terms *terms, RuleQuestion question, const char *host)
{
    g_autoptr(GError) error = NULL;
    RuleDecision decision;
    if (!terms_decide(terms, question, host, &decision, &error)) {
        g_message("cannot judge a call of %s: %s", json_get_string(terms->who, "name"),
                  error->message);
        return json_object();
    }
    if (decision.effect == EFFECT_ALLOW)
        return json_pack("{sI ss}", "entry", (json_int_t)decision.entry, "permit", decision.permit);

    const RuleReading *reading = rule_call_reading(question.call, decision.layer);
    if (decision.effect == EFFECT_DENY) {
        rule_fail_denied(question.call, &decision, &error);
        return refusal_of(decision.rule, error);
    }
    Caller person = caller_of_owner(json_get_string(terms->who, "owner"));
    Caller insider = caller_inside(&person, json_get_string(terms->who, "name"),
                                   json_get_string(terms->who, "id"), NULL);
    HeldCall held = { insider.name,  insider.owner, host,
                      reading->tool, decision.rule, reading->arguments };
    question.approved = held_spend(&held);
    if (question.approved)
        return judge(terms, question, host);
    held_hold(&held, &error);
    return refusal_of(decision.rule, error);
}

static json_t *hear_call(const Terms *terms, Permits *permits, const json_t *message,
                         const char *host)
{
    g_autoptr(RuleCall) call = rule_call_from_json(json_object_get(message, "call"));
    if (!call)
        return NULL;
    /* The broker may have named the call by rules that have just been replaced. */
    g_autoptr(json_t) digests = rule_layers_to_json(&terms->layers, true);
    if (!json_equal(digests, json_object_get(message, "rules")))
        return json_object();
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (rule_set_names_host(terms->layers.sets[i], host) != (call->as[i].tool != NULL))
            return NULL;
    return judge(terms, (RuleQuestion){ .call = call, .permits = permits }, host);
}

static json_t *hear_refusal(const Terms *terms, const json_t *message, const char *host)
{
    const char *path = json_get_string(message, "path");
    bool no_tool = g_strcmp0(json_get_string(message, "refused"), RULE_NO_TOOL) == 0;
    char method[EGRESS_WORD_SIZE];
    egress_event_fill_text(method, sizeof method, json_get_string(message, "method"));
    g_autofree char *concealed = path ? audit_conceal(path, strlen(path)) : NULL;
    terms_log(terms, "rules.deny",
              json_pack("{ss ss ss ss*}", "rule", no_tool ? RULE_NO_TOOL : RULE_UNREADABLE, "host",
                        host, "method", method, "path", concealed));
    return json_object();
}

static json_t *answer(Desk *desk, Permits *permits, const json_t *message)
{
    g_autoptr(Terms) terms = desk_terms(desk);
    const char *host = json_get_string(message, "host");
    int64_t outcome = json_get_integer(message, "outcome", OUTCOME_PENDING);
    if (outcome > OUTCOME_PENDING && outcome < OUTCOME_COUNT) {
        terms_report(terms, json_get_integer(message, "entry", 0), (RuleOutcome)outcome);
        return json_object();
    }
    if (!host || strlen(host) >= EGRESS_NAME_SIZE)
        return NULL;
    json_t *reply = json_object_get(message, "refused") ? hear_refusal(terms, message, host)
                                                        : hear_call(terms, permits, message, host);
    if (!json_object_get(reply, "entry"))
        pay_for_denial(desk);
    return reply;
}

/* Takes `message`. */
static bool say(int line, json_t *message)
{
    g_autoptr(json_t) owned = message;
    g_autofree char *text = owned ? json_canonical(owned) : NULL;
    return text && rule_line_send(line, text);
}

void desk_serve(Desk *desk, int line)
{
    uint8_t key[PERMIT_KEY_SIZE];
    char hex[2 * PERMIT_KEY_SIZE + 1];
    random_fill(key, sizeof key);
    hex_encode(key, sizeof key, hex);
    g_autoptr(Permits) permits = permits_new(key);
    for (bool going = say(line, json_pack("{ss}", "key", hex)); going;) {
        g_autoptr(json_t) message = rule_line_receive(line);
        going = message && say(line, answer(desk, permits, message));
    }
}
