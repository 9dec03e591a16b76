/* guard.h - decides what becomes of each frame from the guest. It does no I/O, changes nothing and
 * allocates nothing. */
#pragma once

#include "net/flows.h"

#define DNS_PORT 53

typedef struct {
    EgressPolicy *policy;
    EgressNames *names;
    Flows flows;
} Guard;

typedef enum {
    GUARD_DROP,
    GUARD_ANSWER_ARP,
    GUARD_ANSWER_DNS, /* a UDP query, or the SYN of a connection for queries */
    GUARD_OPEN,       /* the first packet of an allowed flow */
    GUARD_PASS,       /* belongs to `flow` */
    GUARD_REPLACE,    /* a new SYN on the ports of `flow`: end that, and judge the frame again */
    GUARD_RESET,      /* a segment of no live connection */
    GUARD_DENY,       /* see `verdict` */
} GuardAction;

typedef struct {
    Packet packet;
    Flow *flow;
    EgressVerdict verdict;
} Judgement;

/* A guard that denies everything. */
Guard *guard_new(void);
void guard_free(Guard *guard);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Guard, guard_free)

/* Takes `policy`. */
void guard_set_policy(Guard *guard, EgressPolicy *policy);
GuardAction guard_judge(const Guard *guard, Reader frame, Judgement *ret);
/* Whether the policy, as it is now, allows this flow. */
EgressVerdict guard_judge_flow(const Guard *guard, FlowKey key);
