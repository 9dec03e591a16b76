/* mcp.h - the routes of the MCP gateway that stream, and its way in from a sandbox. */
#pragma once

#include "daemon/serve.h"

/* Borrows `service` for good. */
MUST_USE bool mcp_start(const Service *service, GError **error);
/* Part of that: lets sandboxes that were given servers reach the gateway. */
void mcp_open_doors(const Service *service);

Handler serve_mcp_call, serve_mcp_changes;
