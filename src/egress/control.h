/* control.h - what the daemon and kosa8-broker say to each other, over a SOCK_STREAM pair.
 *
 * A message is a type byte, a 4-byte length and that many bytes. The settings carry the version.
 * The broker starts with no arguments and these descriptors, and exits when 3 or 4 closes. */
#pragma once

#include "base/fd.h"
#include "base/secret.h"
#include "egress/tally.h"

#define BROKER_CONTROL_FD 3
#define BROKER_LINK_FD 4
#define BROKER_RULES_FD 5 /* see rules/line.h; used only under call rules */

typedef enum {
    /* From the daemon. */
    CONTROL_SETTINGS = 1, /* the JSON of egress/settings.h */
    CONTROL_SECRET,       /* a name, after its 1-byte length, then the value */
    CONTROL_FORGET,       /* every secret but the proxy's */
    CONTROL_CAPTURE,      /* a number, the most bytes to write, and a descriptor for the pcap */
    CONTROL_GATEWAY,      /* a number, and a descriptor: see daemon/mcp_door.c */
    CONTROL_SYNC,         /* a number */
    /* From the broker. */
    CONTROL_SYNCED, /* that number, once all before it is in force and every event has been sent */
    CONTROL_EVENT,  /* an EgressEvent */
    CONTROL_TYPE_END,
} ControlType;

typedef struct {
    ControlType type;
    Reader body;
    int fd;         /* or -1 */
    void *storage;  /* holds the body, */
    Secret *locked; /* unless this does */
} ControlMessage;

void control_message_clear(ControlMessage *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ControlMessage, control_message_clear)

/* Each sets errno when it fails. Only one thread may send at a time. `passed` may be -1. */
MUST_USE bool control_send(int control, ControlType type, Reader body, Deadline deadline);
MUST_USE bool control_send_number(int control, ControlType type, uint32_t number, int passed);
MUST_USE bool control_send_secret(int control, const char *name, Secret *value, Deadline deadline);
MUST_USE bool control_send_event(int control, const EgressEvent *event);

/* Each waits for a whole message of its peer's kind. Clear *ret either way. */
MUST_USE bool control_receive_from_daemon(int control, ControlMessage *ret);
MUST_USE bool control_receive_from_broker(int control, ControlMessage *ret);
