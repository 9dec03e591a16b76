/* What a client sends: each answer is JSON-RPC, with the request's own ID. */
#include "mcp/front/front.h"

static int refuse_to_connect(void *unused, GError **error)
{
    fail(error, "daemon.not_running", "there is no daemon");
    return -1;
}

static bool hang_up(void *unused, const json_t *message)
{
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const ApiClient daemon = { .connect = refuse_to_connect };
    static McpFront front = { &daemon, &daemon };
    g_auto(McpLines) lines = { 4096 };
    mcp_lines_add(&lines, bytes, size);
    Reader line;
    for (LineState state; (state = mcp_lines_next(&lines, &line)) != LINE_NONE;) {
        g_autoptr(json_t) message = state == LINE_WHOLE ? mcp_parse(line, NULL) : NULL;
        if (!message)
            continue;
        g_free(mcp_header_decode(mcp_text(message, "id")));
        g_autoptr(McpTask) task = mcp_task_new(&front, "", message);
        g_autoptr(json_t) answer = mcp_task_run(task, &(McpPeer){ hang_up, NULL, -1 });
        if (!json_is_object(answer))
            continue;
        g_assert_true(!json_object_get(answer, "result") != !json_object_get(answer, "error"));
        g_assert_true(rpc_id(answer) == rpc_id(message));
    }
    return 0;
}
