/* gate.h - the one way to act: identify, admit, record the intent, act, record the result. */
#pragma once

#include "daemon/approval/clearance.h"
#include "daemon/route.h"

typedef struct {
    AuditLog *audit;
    Approvals *approvals;
    Caller owner; /* the user whom the daemon serves */
    bool shared;  /* others may connect, and the policy or a token says who they are */
} Gate;

Gate gate_for_this_user(AuditLog *audit);
/* Asks the kernel who is at the other end of a Unix socket. */
MUST_USE bool gate_identify(const Gate *gate, int socket, Caller *ret, GError **error);
/* Refuses, and logs, anyone who may ask for nothing at all. */
MUST_USE bool gate_admit(const Gate *gate, const Caller *caller, GError **error);
/* Logs that a peer's request came from nobody who is known. */
void gate_note_stranger(const Gate *gate, const Caller *peer, const GError *reason);
/* Refuses, and logs, a request that is not open to its caller. */
MUST_USE bool gate_permit(const Gate *gate, const Route *route, const Request *request,
                          GError **error);

/* Runs the route for an admitted caller, unless its intent cannot be logged. */
json_t *gate_perform(const Gate *gate, const Caller *caller, const Route *route, Request *request,
                     GError **error);
/* Records something that the daemon itself did. A failure goes to the daemon's own log. */
void gate_note(const Gate *gate, const char *action);
