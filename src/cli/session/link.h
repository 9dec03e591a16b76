/* link.h - the socket under a session. No call waits. */
#pragma once

#include "base/json.h"
#include "channel/client_frame.h"

typedef struct {
    int fd;
    ByteQueue inbox, outbox;
    size_t untaken; /* input that the daemon has not yet reported as taken */
    json_t *exit;   /* once the command has ended */
} SessionLink;

MUST_USE bool session_link_open(SessionLink *link, const char *sandbox, const char *route,
                                const json_t *args, GError **error);
void session_link_clear(SessionLink *link);

/* How much input may be put now without holding up a signal that follows it. */
size_t session_link_room(const SessionLink *link);
/* No bytes at all ends the input. */
void session_link_put_input(SessionLink *link, const void *bytes, size_t size);
void session_link_flush(SessionLink *link);

/* The next output, which lasts until the next call; empty if none has come. */
MUST_USE bool session_link_next(SessionLink *link, ClientFrame *ret, GError **error);
/* The status in the exit frame. Fails, with the frame's error, if the failure is ours. */
MUST_USE bool session_link_status(const SessionLink *link, int *ret_status, GError **error);
