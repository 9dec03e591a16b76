/* http.h - MCP's Streamable HTTP transport, for one request at a time. */
#pragma once

#include "http/connection.h"
#include "mcp/front/front.h"

#define MCP_HTTP_PATH "/mcp"

typedef struct {
    McpFront *front;
    HttpConnection *connection;
    const HttpHead *head; /* its body is still unread */
    int fd;               /* beneath the connection, watched for the client's leaving */
} McpExchange;

/* Answers a request that has been admitted. Returns whether another may follow. */
bool mcp_http_serve(const McpExchange *exchange);
/* Answers with a JSON-RPC error, and with the end of the connection. */
void mcp_http_refuse(const McpExchange *exchange, unsigned status, const char *reason);

/* For a listener on loopback, which web pages and other users can reach too. 0 if the request may
 * be served, or else a status and its reason. `origins` are allowed besides loopback's own. */
unsigned mcp_http_judge(const HttpHead *head, const char *token, const char *const *origins,
                        const char **ret_reason);
