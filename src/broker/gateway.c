#include "broker/gateway.h"

#include "base/lock.h"
#include "mcp/front/http.h"

static GMutex lock;
static int door_fd = -1;
static atomic_uint at_once;

void gateway_set_door(int door)
{
    LOCK_SCOPE(&lock);
    fd_close(&door_fd);
    door_fd = door;
}

bool gateway_is_addressed(const HttpHead *request)
{
    LOCK_SCOPE(&lock);
    return door_fd >= 0 && g_str_equal(request->target, MCP_HTTP_PATH);
}

static int knock(void *unused, GError **error)
{
    LOCK_SCOPE(&lock);
    char byte = 0;
    int connection = -1;
    if (fd_send(door_fd, &byte, 1, -1) != 1 || fd_receive(door_fd, &byte, 1, &connection) != 1 ||
        connection < 0)
        fail(error, "daemon.busy", "the daemon cannot serve this sandbox now\nTry again soon.");
    return connection;
}

bool gateway_serve(Session *session, HttpConnection *guest, const HttpHead *request)
{
    static const ApiClient daemon = { .connect = knock };
    static McpFront front = { &daemon, &daemon };
    McpExchange exchange = { &front, guest, request, stream_fd(session->guest) };
    bool usable = false;
    stream_gather(session->guest, false);
    if (++at_once > GATEWAY_MAX_AT_ONCE)
        mcp_http_refuse(&exchange, 503, "too many requests are open; wait for one to end");
    else if (http_header(request, "Origin"))
        mcp_http_refuse(&exchange, 403, "a web page may not use the gateway");
    else
        usable = mcp_http_serve(&exchange);
    at_once--;
    if (!usable)
        session_close(session);
    return usable;
}
