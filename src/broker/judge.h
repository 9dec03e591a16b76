/* judge.h - whether a request may use a route, and with it a secret. No I/O. */
#pragma once

#include "broker/credential.h"
#include "broker/refusal.h"
#include "egress/settings.h"
#include "http/head.h"

typedef struct {
    Refusal refusal;
    const EgressRoute *route; /* that admits it, or that it was meant for; or NULL */
    char *target;             /* to send upstream; set if a route admits it */
    bool credentialed;        /* then the next two say where the secret goes */
    size_t header;
    Presentation presentation;
} RouteVerdict;

void route_verdict_clear(RouteVerdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RouteVerdict, route_verdict_clear)

/* A request to a base URL: its target is /ROUTE and then a path. */
RouteVerdict judge_pinhole(const EgressSettings *settings, const HttpHead *head);
/* A request inside TLS that the broker ended for `place`. If it carries no credential and no route
 * admits it, the refusal is REFUSAL_PATH, REFUSAL_METHOD or REFUSAL_NO_ROUTE, and the egress policy
 * may still let it pass. */
RouteVerdict judge_intercepted(const EgressSettings *settings, const EgressPlace *place,
                               const HttpHead *head);
/* Whether any placeholder appears anywhere in the head. */
bool judge_mentions_placeholder(const EgressSettings *settings, const HttpHead *head);
bool judge_is_download(const HttpHead *head);
