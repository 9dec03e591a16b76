/* engine.h - judges calls by their arguments and history, and keeps that history.
 *
 * A front door makes a RuleCall, has it decided, redeems the permit just before it acts, and then
 * reports the outcome. An error is a denial. Any thread may use an engine. */
#pragma once

#include "rules/call.h"
#include "rules/permit.h"

/* The rules named when no written one decided. A file cannot use these IDs. */
#define RULE_DEFAULT "default-deny"
#define RULE_NO_TOOL "no-tool"
#define RULE_UNREADABLE "unreadable"
#define RULE_NO_ANSWER "no-answer" /* the engine failed, or was too slow */

#define RULES_MAX_ANCESTORS 256

typedef struct RuleEngine RuleEngine;

/* `path` is the history's SQLite file, or NULL for a history in memory. */
RuleEngine *rule_engine_open(const char *path, GError **error);
void rule_engine_free(RuleEngine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RuleEngine, rule_engine_free)

/* Who makes a call. For one that has no relatives, the same text serves as all three. */
typedef struct {
    const char *lineage;
    const char *id;          /* never reused */
    const char *name;        /* for people to read */
    const json_t *ancestors; /* NULL, or [{"id", "until": microseconds since 1970}] */
} RuleCaller;

typedef enum {
    EFFECT_DENY,
    EFFECT_ASK,
    EFFECT_ALLOW,
} RuleEffect;

typedef struct {
    RuleEffect effect;
    char rule[RULE_ID_SIZE];
    RuleLayer layer;          /* that the rule is in */
    int64_t entry;            /* if allowed, its place in the history; or else 0 */
    char permit[PERMIT_SIZE]; /* if allowed, and there were `permits` */
} RuleDecision;

typedef struct {
    const RuleLayers *layers;
    const RuleCaller *caller;
    const RuleCall *call;
    Permits *permits; /* optional */
    bool approved;    /* a person has approved this call, so an ask is an allow; a deny stands */
    int64_t time;     /* microseconds since 1970, or 0 for now */
    const char *asks; /* optional: a rule of the policy's, outside `layers`, that holds this call */
} RuleQuestion;

/* Decides and, if it allows, durably records the call as pending, in one step. An ask records
 * nothing: once it is approved, decide again. With no rules at all, it denies. */
MUST_USE bool rule_engine_decide(RuleEngine *engine, const RuleQuestion *question,
                                 RuleDecision *ret, GError **error);

/* Fails with "rules.denied", in words for the agent. */
bool rule_fail_denied(const RuleCall *call, const RuleDecision *decision, GError **error);

typedef enum {
    OUTCOME_PENDING,
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,
    OUTCOME_UNKNOWN, /* it was sent, and no answer came */
    OUTCOME_UNSENT,  /* it certainly never left, so no rule counts it */
    OUTCOME_COUNT,
} RuleOutcome;

/* Only the first report counts, and only from the caller that made the call. */
bool rule_engine_report(RuleEngine *engine, const char *caller_id, int64_t entry,
                        RuleOutcome outcome, GError **error);
/* 2xx succeeded and 4xx failed. After any other status, the call may or may not have acted. */
RuleOutcome rule_outcome_of_status(unsigned status);

/* A lineage's last `limit` calls before the entry `before` (0 for the newest), oldest first:
 * [{entry, time, sandbox, tool, arguments, rule, outcome}]. */
json_t *rule_engine_history(RuleEngine *engine, const char *lineage, int64_t before, unsigned limit,
                            GError **error);

/* Overwrites and removes a lineage's calls, if `may`, unless a rule with `history: host` has read
 * this history or an agent outside any sandbox made one of them. *ret_kept says whether any stay.
 */
MUST_USE bool rule_engine_erase(RuleEngine *engine, const char *lineage, bool may, bool *ret_kept,
                                GError **error);

/* "deny", "ask", "allow"; "pending", "succeeded" and so on. */
const char *rule_effect_word(RuleEffect effect);
const char *rule_outcome_word(RuleOutcome outcome);
