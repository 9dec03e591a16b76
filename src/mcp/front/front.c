#include "mcp/front/front.h"

#include <sys/socket.h>

#include "base/lock.h"
#include "mcp/front/task.h"

#define INSTRUCTIONS                                                                               \
    "kosa8 runs commands in sealed virtual machines, called sandboxes. One that you create has "   \
    "no network. Take a checkpoint before a risky step, and rewind to undo it. A tool named "      \
    "SERVER__TOOL belongs to another server. If a call is held for approval, tell the person "     \
    "the command that the error names, then repeat the call unchanged."

typedef json_t *Method(McpTask *task, const json_t *request, const McpPeer *peer);

static json_t *params_of(const json_t *message)
{
    return json_object_get(message, "params");
}

const json_t *mcp_stated_version(const json_t *message)
{
    return json_object_get(json_object_get(params_of(message), "_meta"),
                           MCP_META("protocolVersion"));
}

static json_t *describe_server(void)
{
    return json_pack("{s{s{sb}} ss}", "capabilities", "tools", "listChanged", true, "instructions",
                     INSTRUCTIONS);
}

/* What a client is shown depends on who it is, and may change at any time. */
static json_t *uncached(json_t *result)
{
    json_object_set_new(result, "ttlMs", json_integer(0));
    json_object_set_new(result, "cacheScope", json_string("private"));
    return result;
}

static json_t *serve_initialize(McpTask *task, const json_t *request, const McpPeer *peer)
{
    const char *asked = mcp_text(params_of(request), "protocolVersion");
    if (!asked)
        return rpc_error(rpc_id(request), RPC_BAD_PARAMS, "protocolVersion must be a string");
    json_t *result = describe_server();
    json_object_set_new(result, "protocolVersion",
                        json_string(mcp_is_legacy_version(asked) ? asked : MCP_LEGACY_VERSION));
    json_object_set_new(result, "serverInfo", mcp_implementation());
    return rpc_result(rpc_id(request), result);
}

static json_t *serve_discover(McpTask *task, const json_t *request, const McpPeer *peer)
{
    json_t *result = uncached(describe_server());
    json_object_set_new(result, "supportedVersions", mcp_versions());
    return rpc_result(rpc_id(request), result);
}

static json_t *serve_ping(McpTask *task, const json_t *request, const McpPeer *peer)
{
    return rpc_result(rpc_id(request), json_object());
}

/* One page, since some clients read no other. */
static json_t *serve_list(McpTask *task, const json_t *request, const McpPeer *peer)
{
    if (json_is_string(json_object_get(params_of(request), "cursor")))
        return rpc_error(rpc_id(request), RPC_BAD_PARAMS, "this server issued no such cursor");
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = api_call(task->front->daemon, "GET", "/v1/mcp/tools", NULL, &error);
    json_t *tools = json_object_get(reply, "tools"), *tool;
    if (!tools)
        return rpc_error(rpc_id(request), RPC_INTERNAL, "%s", error ? error->message : "no tools");
    json_t *result = json_pack("{sO}", "tools", tools);
    if (mcp_stated_version(request))
        return rpc_result(rpc_id(request), uncached(result));

    /* A legacy client rejects the whole list over one schema of anything but an object. */
    size_t i;
    json_array_foreach (tools, i, tool)
        if (g_strcmp0(mcp_text(json_object_get(tool, "outputSchema"), "type"), "object") != 0)
            json_object_del(tool, "outputSchema");
    return rpc_result(rpc_id(request), result);
}

static const struct {
    const char *name;
    Method *serve;
    bool legacy, modern, waits;
} methods[] = {
    { "initialize", serve_initialize, .legacy = true },
    { "ping", serve_ping, .legacy = true },
    { "server/discover", serve_discover, .modern = true },
    { "subscriptions/listen", mcp_serve_subscription, .modern = true, .waits = true },
    { "tools/list", serve_list, .legacy = true, .modern = true, .waits = true },
    { "tools/call", mcp_serve_call, .legacy = true, .modern = true, .waits = true },
};

/* Its row, or -1. */
static int find_method(const json_t *request)
{
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_strcmp0(mcp_text(request, "method"), methods[i].name) == 0 &&
            (mcp_stated_version(request) ? methods[i].modern : methods[i].legacy))
            return (int)i;
    return -1;
}

static json_t *refuse_bad_meta(const json_t *request)
{
    const json_t *id = rpc_id(request), *meta = json_object_get(params_of(request), "_meta");
    const char *version = mcp_text(meta, MCP_META("protocolVersion"));
    if (version && !g_str_equal(version, MCP_MODERN_VERSION)) {
        json_t *refusal = rpc_error(id, RPC_BAD_VERSION, "Unsupported protocol version");
        json_object_set_new(
            json_object_get(refusal, "error"), "data",
            json_pack("{so ss}", "supported", mcp_versions(), "requested", version));
        return refusal;
    }
    if (!version || !json_is_object(json_object_get(meta, MCP_META("clientCapabilities"))))
        return rpc_error(id, RPC_BAD_PARAMS, "_meta needs protocolVersion and clientCapabilities");
    return NULL;
}

json_t *mcp_refuse_malformed(const json_t *message)
{
    const json_t *id = rpc_id(message);
    const char *method = mcp_text(message, "method");
    if (g_strcmp0(mcp_text(message, "jsonrpc"), "2.0") != 0)
        return rpc_error(id, RPC_BAD_REQUEST, "this is not a JSON-RPC 2.0 message");
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return NULL;
    if (!method || (!id && json_object_get(message, "id")))
        return rpc_error(id, RPC_BAD_REQUEST,
                         "a request needs a method, and an ID that is a string or an integer");
    if (!id)
        return NULL;
    if (params_of(message) && !json_is_object(params_of(message)))
        return rpc_error(id, RPC_BAD_PARAMS, "params must be an object");
    bool modern = mcp_stated_version(message) || g_str_equal(method, "server/discover");
    return modern ? refuse_bad_meta(message) : NULL;
}

static void mark_as_modern(json_t *result)
{
    json_t *meta = json_object_get(result, "_meta");
    if (!json_is_object(meta))
        json_object_set_new(result, "_meta", meta = json_object());
    json_object_set_new(meta, MCP_META("serverInfo"), mcp_implementation());
    json_object_set_new(result, "resultType", json_string("complete"));
}

static json_t *answer(McpTask *task, const json_t *message, const McpPeer *peer)
{
    json_t *response = mcp_refuse_malformed(message);
    const char *method = mcp_text(message, "method");
    if (response || !method || !rpc_id(message))
        return response;
    int row = find_method(message);
    if (row < 0)
        return rpc_error(rpc_id(message), RPC_NO_METHOD, "Method not found: %.100s", method);
    if (task->crowded_out)
        return rpc_error(rpc_id(message), RPC_INTERNAL,
                         "%d requests are open already; wait for one to end",
                         MCP_MAX_OPEN_REQUESTS);
    response = task->cancelled ? NULL : methods[row].serve(task, message, peer);
    if (json_object_get(response, "result") && mcp_stated_version(message))
        mark_as_modern(json_object_get(response, "result"));
    return response;
}

json_t *mcp_task_run(McpTask *task, const McpPeer *peer)
{
    size_t count = json_array_size(task->message);
    if (count > MCP_MAX_BATCH)
        return rpc_error(NULL, RPC_BAD_REQUEST, "a batch holds at most %d messages", MCP_MAX_BATCH);
    g_autoptr(json_t) response = count ? json_array() : answer(task, task->message, peer);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(response, answer(task, json_array_get(task->message, i), peer));
    return task->cancelled || (count && !json_array_size(response)) ? NULL
                                                                    : g_steal_pointer(&response);
}

static char *key_of(const char *session, const json_t *id)
{
    g_autofree char *text = session && id ? json_canonical(id) : NULL;
    return text ? g_strconcat(session, "\n", text, NULL) : NULL;
}

static void cancel(McpFront *front, const char *session, const json_t *id)
{
    g_autofree char *key = key_of(session, id);
    for (GList *link = front->open.head; key && link; link = link->next) {
        McpTask *task = link->data;
        if (g_strcmp0(task->key, key) != 0)
            continue;
        task->cancelled = true;
        if (task->call_fd >= 0)
            shutdown(task->call_fd, SHUT_RDWR);
    }
}

McpTask *mcp_task_new(McpFront *front, const char *session, json_t *message)
{
    McpTask *task = g_new0(McpTask, 1);
    task->front = front;
    task->message = json_incref(message);
    task->key = key_of(session, rpc_id(message));
    task->call_fd = -1;

    LOCK_SCOPE(&front->lock);
    if (g_strcmp0(mcp_text(message, "method"), "notifications/cancelled") == 0)
        cancel(front, session, json_object_get(params_of(message), "requestId"));
    int row = find_method(message);
    if (json_is_array(message) || (row >= 0 && methods[row].waits)) {
        task->crowded_out = front->open.length >= MCP_MAX_OPEN_REQUESTS;
        task->open = !task->crowded_out;
    }
    if (task->open)
        g_queue_push_tail(&front->open, task);
    return task;
}

bool mcp_task_waits(const McpTask *task)
{
    return task->open;
}

void mcp_task_free(McpTask *task)
{
    if (!task)
        return;
    g_mutex_lock(&task->front->lock);
    g_queue_remove(&task->front->open, task);
    g_mutex_unlock(&task->front->lock);
    json_decref(task->message);
    g_free(task->key);
    g_free(task);
}
