/* call.c - the way of one call: grant, tool policy, pin, input schema, rules, a person's approval;
 * then the tool, and its output schema. */
#include <poll.h>

#include "govern/grant.h"
#include "mcp/definition.h"
#include "mcp/gateway/asker.h"
#include "mcp/gateway/pins.h"
#include "mcp/gateway/scorer.h"
#include "mcp/gateway/server.h"
#include "mcp/gateway/tool_policy.h"
#include "mcp/native/native.h"
#include "rules/held.h"
#include "sandbox/rules.h"

#define POLICY_RULE "policy-tools"

typedef struct {
    McpAsker asker;
    McpTool tool;
    json_t *arguments, *definition;
    McpUpstream *upstream; /* NULL for a native tool */
    CallMaker maker;
    bool policy_asks, scorer;
    int64_t entry; /* in the history, once allowed */
} Call;

static void call_clear(Call *call)
{
    mcp_upstream_unref(call->upstream);
    json_decref(call->definition);
    rule_set_unref(call->maker.own);
    mcp_tool_clear(&call->tool);
    mcp_asker_clear(&call->asker);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* Takes `detail`. */
static bool log_step(const Call *call, const char *action, const char *status, json_t *detail,
                     GError **error)
{
    return mcp_log("agent", call->asker.caller.name, action, call->tool.full_name, status, detail,
                   error);
}

static bool pass_policy(Call *call, GError **error)
{
    RuleEffect effect = tool_policy_judge(call->asker.policy, call->tool.full_name);
    call->policy_asks = effect == EFFECT_ASK;
    if (effect != EFFECT_DENY)
        return true;
    return log_step(call, "mcp.deny", "denied", json_pack("{ss}", "rule", POLICY_RULE), error) &&
           fail(error, "tool.denied",
                "rule " POLICY_RULE " denies %s\nWhoever keeps the policy can list it in `tools`.",
                call->tool.full_name);
}

/* The server is asked every time, since a hostile one announces no change. */
static bool pass_pin(Call *call, GError **error)
{
    McpServer *server = call->tool.server;
    if (!server) {
        call->definition = json_deep_copy(mcp_native_definition(call->tool.name));
        return true;
    }
    call->upstream = mcp_server_survey(server, error);
    if (!call->upstream)
        return false;
    g_autoptr(json_t) record = mcp_server_record(server);
    call->definition = json_incref(pins_definition(record, call->tool.name));
    return call->definition ||
           fail(error, "pin.required",
                "%s is withheld, since its definition is %s\nAsk a person to look at `kosa8 mcp "
                "pins %s`.",
                call->tool.full_name, pins_state_word(pins_state(record, call->tool.name)),
                server->name);
}

/* Rules that cannot be read are not the same as none. */
static bool learn_maker(Call *call, GError **error)
{
    const McpAsker *asker = &call->asker;
    g_autoptr(json_t) agent = NULL;
    if (!rules_read_agent(mcp_gateway.engine, asker->caller.owner, &agent, error))
        return false;
    const json_t *rules = json_object_get(agent, "rules");
    call->scorer = json_get_bool(asker->policy->installed ? asker->policy->tools : agent, "scorer");
    call->maker = (CallMaker){ asker->sandbox, asker->caller.name, asker->caller.lineage,
                               rules ? rule_set_new(rules, error) : NULL };
    return !rules || call->maker.own;
}

static bool decide(Call *call, bool approved, RuleDecision *ret, GError **error)
{
    g_autoptr(RuleCall) judged = rule_call_new(call->tool.full_name, call->arguments);
    RuleQuestion question = { .call = judged,
                              .approved = approved,
                              .asks = call->policy_asks ? POLICY_RULE : NULL };
    bool decided = engine_decide_call(mcp_gateway.engine, &call->maker, question, ret, error);
    call->entry = decided ? ret->entry : 0;
    return decided && (ret->effect != EFFECT_DENY || rule_fail_denied(judged, ret, error));
}

static void report(Call *call, RuleOutcome outcome)
{
    engine_report_call(mcp_gateway.engine, &call->maker, call->entry, outcome);
}

static bool pass_ask(Call *call, const char *rule, GError **error)
{
    const McpServer *server = call->tool.server;
    HeldCall held = { call->asker.caller.name,
                      call->asker.caller.owner,
                      server ? server->name : MCP_NATIVE_SERVER,
                      call->tool.name,
                      rule,
                      call->arguments };
    if (held_spend(&held))
        return log_step(call, "mcp.release", "ok",
                        json_pack("{ss ss}", "rule", rule, "by", "person"), error);
    Score score = call->scorer ? scorer_judge(call->definition, call->arguments) : (Score){ 0 };
    json_t *detail = json_pack("{ss ss* so*}", "rule", rule, "veto", score.veto, "score",
                               call->scorer ? json_integer(score.score) : NULL);
    if (score.score < SCORER_THRESHOLD)
        return log_step(call, "mcp.hold", "denied", detail, error) && held_hold(&held, error);
    json_object_set_new(detail, "by", json_string("scorer"));
    return log_step(call, "mcp.release", "ok", detail, error);
}

static bool pass_rules(Call *call, GError **error)
{
    RuleDecision decision;
    if (!learn_maker(call, error) || !decide(call, false, &decision, error))
        return false;
    return decision.effect == EFFECT_ALLOW ||
           (pass_ask(call, decision.rule, error) && decide(call, true, &decision, error));
}

static json_t *run_native(Call *call, McpWait *wait, GError **error)
{
    NativeContext context = { mcp_client_for(&call->asker.caller), wait->patience.cancel_fd };
    wait->sent = true;
    return mcp_native_call(&context, call->tool.name, call->arguments, error);
}

static json_t *run_upstream(Call *call, McpWait *wait, GError **error)
{
    g_autoptr(json_t) result =
        mcp_upstream_call(call->upstream, call->definition, call->arguments, wait, error);
    return result ? definition_filter_result(call->definition, result, error) : NULL;
}

static RuleOutcome outcome_of(const Call *call, const json_t *result, const GError *error,
                              const McpWait *wait)
{
    if (result)
        return json_get_bool(result, "isError") ? OUTCOME_FAILED : OUTCOME_SUCCEEDED;
    if (!wait->sent)
        return OUTCOME_UNSENT;
    bool refused =
        call->upstream ? error_is(error, "server.refused") : error_http_status(error) < 500;
    return refused ? OUTCOME_FAILED : OUTCOME_UNKNOWN;
}

static bool is_still_wanted(const McpWait *wait, GError **error)
{
    return !fd_wait(wait->patience.cancel_fd, POLLIN, deadline_in(0)) ||
           fail(error, "call.cancelled", "the call was cancelled");
}

json_t *mcp_call_tool(const char *name, json_t *arguments, McpWait *wait, GError **error)
{
    g_auto(Call) call = { .arguments = arguments };
    mcp_asker_init(&call.asker);
    if (!mcp_tool_find(&call.asker, name, &call.tool, error) ||
        !grant_check_tool(call.asker.grant, call.tool.full_name, error) ||
        !pass_policy(&call, error) || !pass_pin(&call, error) ||
        !definition_check_arguments(call.definition, arguments, error) ||
        !is_still_wanted(wait, error) || !pass_rules(&call, error))
        return NULL;
    json_t *result = (call.upstream ? run_upstream : run_native)(&call, wait, error);
    report(&call, outcome_of(&call, result, *error, wait));
    return result;
}
