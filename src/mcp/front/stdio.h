/* stdio.h - MCP's stdio transport: one message on each line. */
#pragma once

#include "mcp/front/front.h"

/* Returns at the end of `input`, once every request has its answer. Threads that watch for changes
 * may remain, so `front` must last until the process exits. */
MUST_USE bool mcp_serve_stdio(McpFront *front, int input, int output, GError **error);
