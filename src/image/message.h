/* message.h - how the daemon and kosa8-image talk: packets on a SOCK_SEQPACKET socket.
 *
 * The daemon sends a job, {"job": NAME, ...}, and its credentials as one packet of bytes. The
 * helper then sends any of these, and last {"result": {...}} or {"error": {"code", "message",
 * "fix"}}.
 *
 *   {"progress": {layer, status, current?, total?}}
 *   {"have": DIGEST}         the answer is {"have": BOOLEAN}
 *   bytes, then {"blob": 1}  the daemon stores them, and answers {"digest": DIGEST}
 *   {"image": {config, layers, name?}}   by the digests of blobs that it had or stored
 */
#pragma once

#include "base/fd.h"
#include "base/json.h"

#define MESSAGE_MAX 65536

/* The helper's descriptors. */
enum {
    IMAGER_SOCKET,
    IMAGER_OUTPUT,
    IMAGER_COMPLAINTS,
    IMAGER_FIRST_INPUT,
};

typedef struct {
    json_t *json; /* NULL if it carries bytes */
    Reader bytes;
    int passed; /* a descriptor, or -1 */
    uint8_t packet[1 + MESSAGE_MAX];
} Message;

Message *message_new(void);
/* Wipes it. */
void message_free(Message *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_free)

/* Replaces what `message` held. These fail with "imager.failed" or "imager.timeout". */
MUST_USE bool message_receive(int socket, Message *message, Deadline deadline, GError **error);
/* Takes `json`. `passed` is a descriptor to send along, or -1. */
MUST_USE bool message_send(int socket, json_t *json, int passed, GError **error);
/* In as many packets as it takes, and at least one. */
MUST_USE bool message_send_bytes(int socket, Reader bytes, GError **error);
