/* listener.h - MCP over HTTP on the host's loopback. */
#pragma once

#include "mcp/front/front.h"

#define MCP_MAX_CONNECTIONS 256

typedef struct {
    McpFront *front;
    const char *token;
    const char *const *origins; /* allowed besides loopback's own */
} McpListener;

/* `fd` is a listening socket. */
G_NORETURN void mcp_listener_serve(McpListener *listener, int fd);
