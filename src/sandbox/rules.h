/* rules.h - call rules in the daemon: those of a sandbox, those of the policy, and their history.
 */
#pragma once

#include "rules/engine.h"
#include "sandbox/sandbox.h"

#define RULES_HISTORY_PAGE 1000
#define RULES_AGENT_KIND "mcp-agent"
#define RULES_AGENT_VERSION 1

Operation sandbox_rules, sandbox_set_rules, sandbox_call_history;

/* Who makes a call that comes with its name, such as SERVER__TOOL. */
typedef struct {
    const char *sandbox; /* if it comes from inside one: then that one's rules and history hold */
    /* Otherwise: */
    const char *agent;
    const char *lineage; /* optional; by default "agent:" and its name */
    RuleSet *own;        /* optional */
} CallMaker;

/* Judges by the policy's rules too, and logs all but an allow. With no rules at all, it allows and
 * records nothing: the entry is 0. An error is a denial. It fills in the layers and the caller. */
MUST_USE bool engine_decide_call(Engine *engine, const CallMaker *maker, RuleQuestion question,
                                 RuleDecision *ret, GError **error);
void engine_report_call(Engine *engine, const CallMaker *maker, int64_t entry, RuleOutcome outcome);

/* What a person set for an agent outside any sandbox: {version, scorer, rules?}, or NULL. */
MUST_USE bool rules_read_agent(Engine *engine, const char *owner, json_t **ret, GError **error);
/* Whether these are sound rules, which caller_current() may give to a sandbox or an agent. */
MUST_USE bool rules_check_own(const json_t *document, GError **error);

/* Puts a new policy's rules in force in every sandbox. It waits for no operation. */
void engine_rules_changed(Engine *engine);

/* For the lifecycle. */

/* Gives a new sandbox's profile the "rules" of its request, or those of the agent that makes it.
 * An agent inside a sandbox passes on that one's classification and encryption too. */
MUST_USE bool rules_settle(Engine *engine, json_t *profile, const json_t *requested,
                           GError **error);
/* After `rm --wipe`: erases the calls of the profile's lineage if nobody is left to be judged by
 * them, and says in `result` if they stay. */
MUST_USE bool rules_wipe_history(Engine *engine, const json_t *profile, json_t *result,
                                 GError **error);
/* Notes in a copy of a sandbox's profile that it descends from that sandbox as it is now. */
void rules_note_ancestor(json_t *profile, const char *id);
/* Tells its network the rules that now hold. *ret_prepare says whether that took a new CA, which
 * the guest needs. */
MUST_USE bool rules_enforce(Sandbox *sandbox, bool *ret_prepare, GError **error);
/* The same for a sandbox whose guest may be running, and then gets the CA. */
void rules_catch_up(Sandbox *sandbox);
/* {digest}, or null for no document. */
json_t *rules_describe(const json_t *document);
