/* upstream.h - the broker's HTTP connections to the outside, and a pool of idle TLS ones. */
#pragma once

#include "broker/dial.h"

#define UPSTREAM_MAX_IDLE 8
#define UPSTREAM_IDLE_MS 15000

typedef struct {
    Stream *stream;
    HttpConnection *http;
    EgressPlace place;
    EgressTarget target; /* without its name */
    bool secure;
    bool to_proxy; /* plain HTTP, whose requests the proxy itself reads */
    bool reused;
    Secret *room; /* locked, for writing heads that hold a secret */
    Deadline idle_until;
} Upstream;

void upstream_free(Upstream *upstream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Upstream, upstream_free)

/* Takes a plain `stream` to the target of the session's grant. */
Upstream *upstream_adopt(const Session *session, Stream *stream);
/* Plain HTTP to the target of the session's grant. Keeps *upstream if that one will do. */
Refusal upstream_open_plain(Session *session, const EgressSettings *settings, Upstream **upstream);
/* Verified TLS to `place`, from the pool or to an address that is resolved and admitted now. */
Refusal upstream_open_secure(Session *session, const EgressSettings *settings, GrantKind kind,
                             const EgressPlace *place, Upstream **ret);
/* Takes a secure upstream that is between messages. */
void upstream_pool(Upstream *upstream);

/* Returns a timer: when it is readable, call upstream_pool_expire(). -1 on failure. */
int upstream_pool_start(void);
void upstream_pool_expire(bool all);
