#include "mcp/upstream/transport.h"

/* A request's progress token is its ID. */
int64_t mcp_transport_addressee(const json_t *message)
{
    const char *method = mcp_text(message, "method");
    if (!json_object_get(message, "method"))
        return json_get_integer(message, "id", 0);
    return g_strcmp0(method, "notifications/progress") == 0
               ? json_get_integer(json_object_get(message, "params"), "progressToken", 0)
               : 0;
}

/* We declare no capability, so a server cannot ask for sampling, roots or a person's input. */
json_t *mcp_transport_hear(McpTransport *transport, const json_t *message)
{
    const char *method = mcp_text(message, "method");
    if (g_strcmp0(method, MCP_TOOLS_CHANGED) == 0)
        transport->news = true;
    if (!method || !rpc_id(message))
        return NULL;
    return g_str_equal(method, "ping")
               ? rpc_result(rpc_id(message), json_object())
               : rpc_error(rpc_id(message), RPC_NO_METHOD, "Method not found");
}

bool mcp_transport_deliver(const McpWait *wait, const json_t *message)
{
    if (!json_object_get(message, "method"))
        return true;
    if (wait->progress)
        wait->progress(wait->context, json_object_get(message, "params"));
    return false;
}
