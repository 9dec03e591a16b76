/* gateway.h - the daemon's side of MCP, where everything is decided. docs/mcp.md describes it.
 *
 * A process has one gateway. Each function serves caller_current(), and any thread may call it. */
#pragma once

#include "govern/caller.h"
#include "mcp/upstream/upstream.h"
#include "sandbox/engine.h"

/* A socket on which the native API serves `caller`, or -1. */
typedef int McpConnector(const void *service, const Caller *caller, GError **error);

/* Starts no server. */
MUST_USE bool mcp_gateway_open(Engine *engine, McpConnector *connect, const void *service,
                               GError **error);

/* For agents. */
Operation mcp_list_tools;
/* A digest that changes with that list. It starts no server. The caller frees it. */
char *mcp_stamp_tools(void);
/* The result for a client. A refusal or a held call is an error. */
json_t *mcp_call_tool(const char *name, json_t *arguments, McpWait *wait, GError **error);

/* For people. */
Operation mcp_list_servers, mcp_add_server, mcp_remove_server, mcp_show_pins, mcp_accept_pins;
Operation mcp_list_held, mcp_approve_held, mcp_refuse_held, mcp_set_agent;
