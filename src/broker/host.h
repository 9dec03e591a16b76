/* host.h - what a connection may do, given the host that its SNI or its request names. */
#pragma once

#include "broker/session.h"

/* Whether the broker may have to end TLS, or read requests, on this connection. */
bool host_may_intercept(const Session *session, const EgressSettings *settings);
/* Whether a route has the broker end TLS for `host`, or with NULL for any, on this connection. */
bool host_has_route(const Session *session, const EgressSettings *settings, const char *host);

/* GRANT_DIRECT, GRANT_DOWNLOAD or GRANT_NONE. `host` is a name, an address as text, or NULL for a
 * protocol that names none. *ret is what to admit; its name lasts as long as *ret does. */
GrantKind host_grant(const Session *session, const EgressSettings *settings, const char *host,
                     Grant *ret);
/* Reports that host_grant() gave nothing. */
void host_report_denied(const Session *session, const EgressSettings *settings, const char *host);

/* For a proxy request on the pinhole: resolves `place`, and makes it what the session asked for.
 * Reports a denial. */
LinkStatus host_redirect(Session *session, const EgressSettings *settings,
                         const EgressPlace *place);
