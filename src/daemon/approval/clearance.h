/* clearance.h - the gate's question: what class is this request, and is it approved? */
#pragma once

#include "daemon/route.h"

/* It lasts as long as the process. Any thread may use it. */
typedef struct Approvals Approvals;

Approvals *approvals_open(Engine *engine, const char *home, AuditLog *audit, GError **error);

/* Whether the request asks what it would do, and must not be done. */
bool request_wants_description(const Request *request);
/* {"class", "needed"}, and "step" if it needs approvers. Changes nothing. */
json_t *approvals_describe(Approvals *approvals, const Route *route, const Request *request,
                           GError **error);

typedef struct {
    RouteClass class; /* by route and arguments; set even after a refusal */
    json_t *refs;     /* for the intent */
    json_t *bound;    /* pinned on this thread until clearance_clear() */
} Clearance;

/* For all but reads. Spends the approval that the request presents, if the policy asks for one.
 * `approvals` is NULL only in a gate that has no engine. */
MUST_USE bool clearance_obtain(Approvals *approvals, const Route *route, const Request *request,
                               Clearance *ret, GError **error);
/* Call this once the route has run. `result` is NULL if it failed. */
void clearance_report(Approvals *approvals, const Route *route, const Request *request,
                      const json_t *result);
void clearance_clear(Clearance *clearance);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Clearance, clearance_clear)
