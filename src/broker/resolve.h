/* resolve.h - turns names into vetted addresses, as the guest sees them. */
#pragma once

#include "egress/link.h"
#include "egress/settings.h"

typedef struct {
    size_t count;
    uint32_t addresses[EGRESS_MAX_ANSWERS];
} Answers;

/* The host's own answer, unvetted. */
LinkStatus resolve_plainly(const char *name, Answers *ret);
/* The same, as the guest would see it. */
LinkStatus resolve_unvetted(const EgressSettings *settings, const char *name, Answers *ret);
/* Asks no resolver unless `policy` allows the name, and keeps the addresses that it allows. Reports
 * a refusal; `port` is only for that report. `name` may also be an address, for the caller to
 * judge.
 */
LinkStatus resolve_vetted(const EgressSettings *settings, const EgressPolicy *policy,
                          const char *name, uint16_t port, Answers *ret);
/* Answers a LINK_RESOLVE, in a thread of its own. */
void resolve_for_guest(const LinkMessage *request);

/* Whether a packet to this address would stay on the host. True if that cannot be told. */
bool resolve_is_own(uint32_t address);
