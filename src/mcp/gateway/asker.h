/* asker.h - the agent that lists or calls tools, and what it may reach. */
#pragma once

#include "mcp/gateway/state.h"

typedef struct {
    Caller caller;
    const json_t *grant;
    Policy *policy;
    const char *sandbox; /* that it is inside; or NULL */
    char **listed;       /* the servers that this sandbox was given */
    GPtrArray *servers;  /* of McpServer: those within its reach */
} McpAsker;

/* From the current caller. A person who asks directly is taken for their agent "mcp". */
void mcp_asker_init(McpAsker *asker);
void mcp_asker_clear(McpAsker *asker);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McpAsker, mcp_asker_clear)

bool mcp_asker_reaches(const McpAsker *asker, const char *server);

/* A tool, by each of its names. */
typedef struct {
    McpServer *server; /* borrowed from the asker; NULL for a native tool */
    const char *name;  /* within its server */
    char *full_name;   /* SERVER__TOOL */
} McpTool;

/* Finds a tool by the name that clients are shown, whether or not it is withheld. `name` must
 * outlast the result. Fails with "tool.not_found". */
MUST_USE bool mcp_tool_find(const McpAsker *asker, const char *name, McpTool *ret, GError **error);
void mcp_tool_clear(McpTool *tool);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McpTool, mcp_tool_clear)
