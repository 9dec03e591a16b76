/* serve.h - reads the guest's HTTP requests, one after another, and judges each on its own. */
#pragma once

#include "broker/upstream.h"

/* Each returns when the connection is over. The first takes `dialled`, which may be NULL. */
void serve_plain(Session *session, Upstream *dialled);
/* Inside TLS that the broker has ended for `host`. */
void serve_intercepted(Session *session, const char *host);
/* Base URLs and proxy requests. True if a CONNECT was admitted and is still to be answered: then
 * `ret_place` is its destination, which the session has now asked for. */
MUST_USE bool serve_pinhole(Session *session, EgressPlace *ret_place);

/* Answers with the refusal, as JSON, and closes the connection. */
void serve_refusal(Session *session, Refusal refusal, bool head_only);
