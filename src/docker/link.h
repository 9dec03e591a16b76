/* link.h - a native stream, read on behalf of a Docker client. */
#pragma once

#include "channel/client_frame.h"
#include "docker/call.h"

typedef struct {
    int fd;
    int client; /* its hang-up ends any wait; -1 to go on without it */
    Deadline deadline;
    ByteQueue inbox;
    GMutex writing;
    json_t *exit;       /* once the exit frame has come */
    GString *complaint; /* the start of what a tool wrote to its standard error */
} Link;

/* `route` is beneath the sandbox, or with no sandbox is the whole path. Takes `args`. */
Link *link_open(const Call *call, const char *method, const char *sandbox, const char *route,
                json_t *args, GError **error);
void link_free(Link *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, link_free)

/* The next output, which lasts until the next call. False at the end. */
MUST_USE bool link_next(Link *link, ClientFrame *ret);
/* The same for a tool's standard output alone. */
MUST_USE bool link_next_data(Link *link, Reader *ret);
/* Reads to the end, and fails with what the tool said unless it succeeded. */
MUST_USE bool link_finish_tool(Link *link, GError **error);
/* All that a tool prints. */
GBytes *link_collect(Link *link, size_t max_size, GError **error);

/* Any thread may call this. Input of no size ends the input. */
MUST_USE bool link_post(Link *link, ClientFrameType type, const void *bytes, size_t size);

/* An ApiSink for a tool's input. If the tool has ended, it fails with what the tool said. */
MUST_USE bool link_write_input(void *link, const void *bytes, size_t size, GError **error);
/* Ends the tool's input, and then as link_finish_tool(). */
MUST_USE bool link_end_tool(Link *link, GError **error);

/* The same once the client may have gone, with a short wait: a hang-up is logged as a failure. */
bool link_let_tool_end(Link *link, GError **error);

/* Which streams a client wants, and how. */
typedef struct {
    bool input, output, errors, tty;
} Streams;

/* Writes output as Docker frames it, if the client wants that stream. */
MUST_USE bool streams_write(Call *call, Streams streams, ClientFrameType type, Reader output);
/* Tells the user, on standard error, what was denied. */
void streams_tell_denials(Call *call, Streams streams, const json_t *denied);
/* Carries both directions of a hijacked call until the exit frame, or until the client goes. */
void streams_relay(Call *call, Streams streams, Link *link);
