/* call.c - tools/call, as one stream from the daemon: progress, and then the result. */
#include <poll.h>

#include "base/fd.h"
#include "base/lock.h"
#include "http/api.h"
#include "mcp/front/task.h"

#define SIGN_OF_LIFE_MS 15000
#define READ_SIZE 16384
/* Escapes may make a server's answer longer than it was. */
#define MAX_LINE_SIZE (4 * MCP_MAX_ANSWER_SIZE)

typedef struct {
    McpTask *task;
    const McpPeer *peer;
    json_t *token; /* for progress, or NULL */
    McpLines lines;
} Call;

static void set_call_fd(McpTask *task, int fd)
{
    LOCK_SCOPE(&task->front->lock);
    fd_close(&task->call_fd);
    task->call_fd = fd;
}

static void tell(Call *call, json_t *message)
{
    if (!call->peer->send(call->peer->context, message) && call->peer->fd >= 0)
        call->task->cancelled = true;
    json_decref(message);
}

/* False at the end of the stream. */
static bool receive(Call *call)
{
    struct pollfd fds[] = { { call->task->call_fd, POLLIN }, { call->peer->fd, POLLRDHUP } };
    if (poll(fds, G_N_ELEMENTS(fds), SIGN_OF_LIFE_MS) == 0)
        tell(call, NULL);
    if (fds[1].revents)
        call->task->cancelled = true;
    if (!fds[0].revents)
        return true;
    uint8_t bytes[READ_SIZE];
    ssize_t size = fd_read_some(fds[0].fd, bytes, sizeof bytes, DEADLINE_NEVER);
    if (size > 0)
        mcp_lines_add(&call->lines, bytes, (size_t)size);
    return size > 0;
}

static json_t *await_result(Call *call, GError **error)
{
    while (!call->task->cancelled) {
        Reader line;
        LineState state = mcp_lines_next(&call->lines, &line);
        if (state == LINE_NONE && receive(call))
            continue;
        g_autoptr(json_t) event = state == LINE_WHOLE ? mcp_parse(line, NULL) : NULL;
        json_t *progress = json_object_get(event, "progress");
        if (json_object_get(event, "result"))
            return json_incref(json_object_get(event, "result"));
        if (json_object_get(event, "error") && !api_error_from_json(event, error))
            return NULL;
        if (!progress)
            break;
        if (json_object_set(progress, "progressToken", call->token) == 0)
            tell(call, rpc_request(NULL, "notifications/progress", json_incref(progress)));
    }
    return fail_null(error, "daemon.lost",
                     "the daemon went away, so the call may or may not have acted");
}

json_t *mcp_serve_call(McpTask *task, const json_t *request, const McpPeer *peer)
{
    const json_t *id = rpc_id(request), *params = json_object_get(request, "params");
    const char *name = mcp_text(params, "name");
    json_t *arguments = json_object_get(params, "arguments");
    json_t *token = json_object_get(json_object_get(params, "_meta"), "progressToken");
    if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments)))
        return rpc_error(id, RPC_BAD_PARAMS, "a call needs a name, and arguments in an object");

    Call call = { task,
                  peer,
                  json_is_string(token) || json_is_integer(token) ? token : NULL,
                  { MAX_LINE_SIZE } };
    g_autoptr(json_t) args = json_pack("{ss sO*}", "name", name, "arguments", arguments);
    g_autoptr(GError) error = NULL;
    int fd = api_upgrade(task->front->daemon, "/v1/mcp/calls", args, &error);
    set_call_fd(task, fd);
    json_t *result = fd >= 0 ? await_result(&call, &error) : NULL;
    set_call_fd(task, -1);
    mcp_lines_clear(&call.lines);

    if (error_is(error, "tool.not_found"))
        return rpc_error(id, RPC_BAD_PARAMS, "Unknown tool: %.200s", name);
    if (!mcp_stated_version(request) &&
        !json_is_object(json_object_get(result, "structuredContent")))
        json_object_del(result, "structuredContent");
    return rpc_result(id, result ? result : mcp_result_of_error(error));
}
