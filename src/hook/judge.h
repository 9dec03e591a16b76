/* judge.h - puts OpenShell's requests to the rule engine, and reports how they ended. */
#pragma once

#include "audit/log.h"
#include "rules/engine.h"

/* Any thread may use it. */
typedef struct Judge Judge;

/* Borrows all four. */
Judge *judge_new(RuleSet *rules, RuleEngine *engine, Permits *permits, AuditLog *log);
void judge_free(Judge *judge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Judge, judge_free)

typedef struct {
    const char *sandbox, *request;
} RequestId;

/* An ask is a denial, since OpenShell cannot wait for a person. `request` is NULL if it cannot be
 * read. False if nothing could be decided or logged. */
MUST_USE bool judge_request(Judge *judge, RequestId id, const RuleRequest *request,
                            RuleDecision *ret, GError **error);
/* `report` is the proxy's word that it sent nothing, or NULL. An unknown `id` is ignored. */
MUST_USE bool judge_response(Judge *judge, RequestId id, unsigned status, const char *report,
                             GError **error);
