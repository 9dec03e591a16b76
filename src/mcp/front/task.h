/* task.h - what front.c shares with the two requests that last: a call and a subscription. */
#pragma once

#include <stdatomic.h>

#include "mcp/front/front.h"

struct McpTask {
    McpFront *front;
    json_t *message;
    char *key; /* its session and ID, or NULL */
    bool open, crowded_out;
    atomic_bool cancelled;
    int call_fd; /* the daemon's stream, which a cancellation shuts; guarded by the front's lock */
};

/* Each returns the whole response to `request`, or NULL if it was cancelled. */
json_t *mcp_serve_call(McpTask *task, const json_t *request, const McpPeer *peer);
json_t *mcp_serve_subscription(McpTask *task, const json_t *request, const McpPeer *peer);
