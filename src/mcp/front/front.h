/* front.h - answers an MCP client of either era by calling the daemon's /v1/mcp routes.
 *
 * It decides nothing, so it may run anywhere: in `kosa8 mcp serve`, or in a sandbox's broker. */
#pragma once

#include "http/client.h"
#include "mcp/message.h"

#define MCP_MAX_OPEN_REQUESTS 64
#define MCP_MAX_BATCH 64

/* Set the clients, and zero the rest. Any thread may use it. */
typedef struct {
    const ApiClient *daemon;
    const ApiClient *watcher; /* the same, but it must not start a daemon that was stopped */
    GMutex lock;
    GQueue open;
} McpFront;

/* The way back to a client, for what comes before an answer. */
typedef struct {
    /* A NULL message only shows that we are alive. False if the client has gone. */
    bool (*send)(void *context, const json_t *message);
    void *context;
    int fd; /* if this socket closes, the request is cancelled; or -1 */
} McpPeer;

/* One message or batch from a client. */
typedef struct McpTask McpTask;

/* Never waits, so call it in the order of arrival. A cancellation takes effect here, on the open
 * request of the same `session`; one with a NULL session cannot be cancelled that way. */
McpTask *mcp_task_new(McpFront *front, const char *session, json_t *message);
void mcp_task_free(McpTask *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McpTask, mcp_task_free)

/* Whether running it may wait. At most MCP_MAX_OPEN_REQUESTS such tasks exist at once. */
bool mcp_task_waits(const McpTask *task);
/* The answer, or NULL if none is due. */
json_t *mcp_task_run(McpTask *task, const McpPeer *peer);

/* The version in a request's _meta, which makes it modern; or NULL. */
const json_t *mcp_stated_version(const json_t *message);
/* The error for a message that is malformed or of an unknown version; or NULL. */
json_t *mcp_refuse_malformed(const json_t *message);

/* Tells a legacy client of each change to its tools, until it has gone. */
void mcp_announce_changes(McpFront *front, const McpPeer *peer);
