/* gate.h - the one way to act: identify, admit, record the intent, act, record the result. */
#pragma once

#include "daemon/route.h"

typedef struct {
    AuditLog *audit;
    Caller owner; /* the user whom the daemon serves */
} Gate;

Gate gate_for_this_user(AuditLog *audit);
/* Asks the kernel who is at the other end of a Unix socket. */
MUST_USE bool gate_identify(const Gate *gate, int socket, Caller *ret, GError **error);
/* Refuses, and logs, anyone who may ask for nothing at all. */
MUST_USE bool gate_admit(const Gate *gate, const Caller *caller, GError **error);

/* Runs the route for an admitted caller, unless its intent cannot be logged. */
json_t *gate_perform(const Gate *gate, const Caller *caller, const Route *route, Request *request,
                     GError **error);
/* Records something that the daemon itself did. A failure goes to the daemon's own log. */
void gate_note(const Gate *gate, const char *action);
