/* server.h - one third-party server: its record, and our conversation with it. */
#pragma once

#include "mcp/gateway/state.h"

/* To wake its sandbox, start it and list its tools. */
#define SERVER_SURVEY_MS 180000

/* Locks are taken in this order: `survey_lock`, the gateway's, `lock`. */
struct McpServer {
    char *name, *key;
    Caller keeper; /* its person, as whom the gateway works in its sandbox */
    ApiClient api;

    GMutex survey_lock;
    int64_t survey_began, survey_ended; /* of the latest, on the monotonic clock */

    GMutex lock;    /* guards all below */
    json_t *record; /* shares no value, since Jansson's counts do not order threads */
    McpUpstream *upstream;
    GError *problem; /* of the latest survey */
    bool retired, surveying_aside;
    GCond surveyed;
};

McpServer *mcp_server_new(const json_t *record);
McpServer *mcp_server_ref(McpServer *server);
void mcp_server_unref(McpServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McpServer, mcp_server_unref)

/* Both are copies. */
json_t *mcp_server_record(McpServer *server);
json_t *mcp_server_describe(McpServer *server);

/* Lists its tools afresh, starting it if need be, and logs those that are newly withheld. Returns
 * the conversation in which they were listed. */
McpUpstream *mcp_server_survey(McpServer *server, GError **error);
/* The same on another thread, unless that is under way; and a wait for it. */
void mcp_server_survey_aside(McpServer *server);
void mcp_server_await_survey(McpServer *server, Deadline deadline);
bool mcp_server_has_news(McpServer *server);

/* As pins_accept(), if the record is still at the `serial` that was signed. */
MUST_USE bool mcp_server_pin(McpServer *server, int64_t serial, const json_t *digests,
                             const char *by, GError **error);
/* Removes its record from the store, for good. */
MUST_USE bool mcp_server_retire(McpServer *server, GError **error);
