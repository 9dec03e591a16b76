/* report.h - tells the daemon what happened, gathering bursts. Any thread may call these. */
#pragma once

#include "egress/policy.h"
#include "egress/tally.h"

#define REPORT_INTERVAL_MS 100
#define REPORT_MAX_WAITING 128

/* Returns a timer: when it is readable, call report_flush(). -1 on failure. */
int report_start(void);
void report_flush(void);
/* Flushes, and answers a CONTROL_SYNC. */
void report_synced(uint32_t number);

EgressEvent report_event_of(EgressEventKind kind, const EgressTarget *target);
void report_event(const EgressEvent *event);
/* `rule` is NULL if the mode alone allowed it. */
void report_allowed(const EgressTarget *target, const EgressRule *rule);
void report_denied(const EgressTarget *target, EgressReason reason, uint32_t count);
