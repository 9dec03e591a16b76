/* dial.h - the only code that connects to the outside: to a vetted address, or through the proxy.
 */
#pragma once

#include "base/secret.h"
#include "broker/refusal.h"
#include "broker/session.h"

#define DIAL_CONNECT_MS 30000

/* Whether the proxy is the way to this target. */
bool dial_uses_proxy(const EgressSettings *settings, const EgressTarget *target);
/* Gives a request for the proxy its credentials, if it has any. Free *ret_value after writing. */
MUST_USE bool dial_authorize_proxy(const EgressSettings *settings, HttpHead *head,
                                   Secret **ret_value);

/* Each goes to the target of the session's grant, so admit it first. */
Refusal dial_tcp(Session *session, const EgressSettings *settings, Stream **ret);
/* For plain HTTP, which a proxy takes as requests and not through a tunnel. */
Refusal dial_http(Session *session, const EgressSettings *settings, Stream **ret);
/* A connected socket, or -1. */
int dial_udp(const Session *session, const EgressSettings *settings);
