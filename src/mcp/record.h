/* record.h - what is stored about a third-party server. docs/formats.md describes it. No I/O. */
#pragma once

#include "base/json.h"

#define MCP_RECORD_VERSION 1
#define MCP_MAX_SERVER_NAME_LENGTH 32
/* The server that native tools belong to, in rules and policy. */
#define MCP_NATIVE_SERVER "kosa8"

MUST_USE bool mcp_check_server_name(const char *name, GError **error);
/* Whether "command", or "url" and "headers", say how to reach a server. */
MUST_USE bool mcp_check_way(const json_t *server, GError **error);
MUST_USE bool mcp_record_check(const json_t *record, GError **error);
