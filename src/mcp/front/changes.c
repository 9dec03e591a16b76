/* changes.c - tells a client when its list of tools changes. */
#include <poll.h>

#include "base/fd.h"
#include "crypto/digest.h"
#include "mcp/front/task.h"

#define RETRY_MS 1000
#define SIGN_OF_LIFE_MS 15000

typedef struct {
    const McpPeer *peer;
    const McpTask *task; /* or NULL */
    json_t *greeting;    /* sent once no change can be missed; or NULL */
    json_t *notice;      /* sent at each change; or NULL */
    McpLines lines;
    char stamp[DIGEST_HEX_LENGTH + 1];
    Deadline sign_of_life;
    bool over;
} Watch;

static void tell(Watch *watch, const json_t *message)
{
    watch->over = watch->over || !watch->peer->send(watch->peer->context, message);
    watch->sign_of_life = deadline_in(SIGN_OF_LIFE_MS);
}

static bool goes_on(Watch *watch)
{
    if (watch->greeting)
        tell(watch, g_steal_pointer(&watch->greeting));
    else if (deadline_left(watch->sign_of_life) == 0)
        tell(watch, NULL);
    int fd = watch->peer->fd;
    watch->over = watch->over || (watch->task && watch->task->cancelled) ||
                  (fd >= 0 && fd_wait(fd, POLLRDHUP, deadline_in(0)));
    return !watch->over;
}

/* The daemon sends a digest of the list twice a second. */
static bool take_stamps(void *context, const void *bytes, size_t size, GError **error)
{
    Watch *watch = context;
    mcp_lines_add(&watch->lines, bytes, size);
    for (Reader line; mcp_lines_next(&watch->lines, &line) == LINE_WHOLE;) {
        bool changed = *watch->stamp && !reader_equals(line, watch->stamp);
        if (reader_to_string(line, watch->stamp, sizeof watch->stamp) && changed && watch->notice)
            tell(watch, watch->notice);
    }
    return goes_on(watch) || fail(error, "mcp.closed", "the client has gone");
}

static void run(McpFront *front, Watch *watch)
{
    do {
        watch->lines = (McpLines){ DIGEST_HEX_LENGTH };
        g_autoptr(GError) error = NULL;
        bool ended = api_fetch_stream(front->watcher, "GET", "/v1/mcp/changes", NULL, take_stamps,
                                      watch, &error);
        mcp_lines_clear(&watch->lines);
        if (ended || !watch->over)
            g_usleep(RETRY_MS * G_TIME_SPAN_MILLISECOND);
    } while (goes_on(watch));
}

void mcp_announce_changes(McpFront *front, const McpPeer *peer)
{
    g_autoptr(json_t) notice = rpc_request(NULL, MCP_TOOLS_CHANGED, NULL);
    run(front, &(Watch){ peer, .notice = notice });
}

json_t *mcp_serve_subscription(McpTask *task, const json_t *request, const McpPeer *peer)
{
    const json_t *id = rpc_id(request);
    const json_t *wanted = json_object_get(json_object_get(request, "params"), "notifications");
    if (!json_is_object(wanted))
        return rpc_error(id, RPC_BAD_PARAMS, "notifications must be an object");
    bool tools = json_get_bool(wanted, "toolsListChanged");
    g_autoptr(json_t) meta = json_pack("{sO}", MCP_META("subscriptionId"), id);
    g_autoptr(json_t) greeting =
        rpc_request(NULL, "notifications/subscriptions/acknowledged",
                    json_pack("{sO s{so*}}", "_meta", meta, "notifications", "toolsListChanged",
                              tools ? json_true() : NULL));
    g_autoptr(json_t) notice =
        tools ? rpc_request(NULL, MCP_TOOLS_CHANGED, json_pack("{sO}", "_meta", meta)) : NULL;
    run(task->front, &(Watch){ peer, task, greeting, notice });
    return NULL;
}
