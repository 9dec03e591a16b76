#include "mcp/front/listener.h"

#include <sys/socket.h>

#include "base/acceptor.h"
#include "mcp/front/http.h"

#define HEAD_TIMEOUT_MS 30000
#define IDLE_TIMEOUT_MS 300000
#define LINGER_MS 1000

static bool serve_request(const McpListener *listener, HttpConnection *connection,
                          HttpSocket *socket)
{
    g_autoptr(GError) error = NULL;
    socket->deadline = deadline_in(HEAD_TIMEOUT_MS);
    g_autoptr(HttpHead) head = http_read_request(connection, &error);
    socket->deadline = 0;
    if (!head && !error_is(error, "http.invalid") && !error_is(error, "http.too_large"))
        return false;
    McpExchange exchange = { listener->front, connection, head, socket->fd };
    const char *reason = "the request is malformed";
    unsigned refusal =
        head ? mcp_http_judge(head, listener->token, listener->origins, &reason) : 400;
    if (refusal)
        mcp_http_refuse(&exchange, refusal, reason);
    return !refusal && mcp_http_serve(&exchange);
}

/* Closing over unread bytes would reset the connection, and the client might miss a refusal. */
static void linger(int fd)
{
    uint8_t unread[4096];
    Deadline deadline = deadline_in(LINGER_MS);
    shutdown(fd, SHUT_WR);
    while (deadline_left(deadline) && fd_read_some(fd, unread, sizeof unread, deadline) > 0)
        continue;
}

static void visit(void *listener, int fd)
{
    HttpSocket socket = { .fd = fd, .idle_ms = IDLE_TIMEOUT_MS };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    while (serve_request(listener, connection, &socket))
        continue;
    linger(fd);
}

void mcp_listener_serve(McpListener *listener, int fd)
{
    acceptor_serve(fd, MCP_MAX_CONNECTIONS, visit, listener);
}
