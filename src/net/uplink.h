/* uplink.h - requests and denial reports to the broker. Never blocks, so the two cannot deadlock.
 */
#pragma once

#include "net/watch.h"

#define UPLINK_REPORT_WINDOW_MS 1000
#define UPLINK_REPORTS_PER_WINDOW 64

typedef struct Uplink Uplink;

/* Borrows `fd`, which must not block. */
Uplink *uplink_new(int fd);
void uplink_free(Uplink *uplink);

/* The limits on flows and look-ups bound how many of these can queue. */
void uplink_request(Uplink *uplink, const LinkMessage *request);
/* A window's first denial of a target is sent at once, and the count of its repeats when the window
 * ends. Denials of further targets are counted together, as EGRESS_TOO_MANY. */
void uplink_report(Uplink *uplink, const EgressTarget *target, EgressReason reason);
/* The same, but a repeat is not counted: for the AAAA query that accompanies each A. */
void uplink_report_once(Uplink *uplink, const EgressTarget *target, EgressReason reason);

/* Sends what is due. Fails once the broker has gone. */
MUST_USE bool uplink_flush(Uplink *uplink, Watch *watch);
bool uplink_has_backlog(const Uplink *uplink);
