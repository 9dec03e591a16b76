/* state.h - the insides of the gateway. */
#pragma once

#include "mcp/gateway/gateway.h"
#include "mcp/record.h"
#include "store/store.h"

#define MCP_SERVER_KIND "mcp-server"
#define MCP_MAX_SERVERS 256

typedef struct McpServer McpServer;

typedef struct {
    Engine *engine;
    Store *store;
    McpConnector *connect;
    const void *service;

    GMutex lock;
    GTree *servers; /* by mcp_server_key() */
} McpGateway;

extern McpGateway mcp_gateway;

/* Calls to the native API as `caller`, which must outlast them. */
ApiClient mcp_client_for(const Caller *caller);
/* Takes `detail`. */
MUST_USE bool mcp_log(const char *actor_kind, const char *actor, const char *action,
                      const char *target, const char *status, json_t *detail, GError **error);

/* Each person has their own servers. The caller frees the key. */
char *mcp_server_key(const char *owner, const char *name);
/* Of McpServer, by name: those of `caller` or, for an agent, of its person. */
GPtrArray *mcp_servers_of(const Caller *caller);
McpServer *mcp_server_find(const Caller *caller, const char *name, GError **error);
/* Stores a new server's record. */
MUST_USE bool mcp_server_register(json_t *record, GError **error);
MUST_USE bool mcp_server_unregister(McpServer *server, GError **error);
