/* transport.h - the two ways to a server: a command's standard streams, or HTTP. */
#pragma once

#include <stdatomic.h>

#include "mcp/upstream/upstream.h"

typedef struct McpTransport McpTransport;

struct McpTransport {
    /* The response to a request, or JSON's null for any other message. `headers` are for HTTP. */
    json_t *(*exchange)(McpTransport *transport, const json_t *message, const json_t *headers,
                        McpWait *wait, GError **error);
    void (*free)(McpTransport *transport);
    atomic_bool over, news;
};

/* `sandbox` is the API's description of the server's running sandbox. */
McpTransport *mcp_command_open(const ApiClient *api, const json_t *server, const json_t *sandbox,
                               GError **error);
McpTransport *mcp_remote_open(const ApiClient *api, const json_t *server, const json_t *sandbox,
                              GError **error);

/* The ID of our request that a message answers or reports progress on; or 0. */
int64_t mcp_transport_addressee(const json_t *message);
/* Takes note of any other message. Returns the answer, if it needs one. */
json_t *mcp_transport_hear(McpTransport *transport, const json_t *message);
/* Passes on a message that has an addressee. Returns whether it is the response. */
bool mcp_transport_deliver(const McpWait *wait, const json_t *message);
