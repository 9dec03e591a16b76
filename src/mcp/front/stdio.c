#include "mcp/front/stdio.h"

#include "base/fd.h"
#include "base/lock.h"

#define READ_SIZE 65536

typedef struct {
    McpFront *front;
    McpPeer peer;
    int output;
    GMutex output_lock;
    bool announcing;

    GMutex lock;
    GCond idle;
    unsigned unanswered;
} Conversation;

typedef struct {
    Conversation *conversation;
    McpTask *task;
    bool awaited; /* a subscription is not, since it has no end */
} Job;

static bool send_line(void *context, const json_t *message)
{
    Conversation *conversation = context;
    g_autofree char *line = message ? mcp_line(message) : NULL;
    LOCK_SCOPE(&conversation->output_lock);
    return !line || fd_write_all(conversation->output, line, strlen(line), DEADLINE_NEVER);
}

static void reply(Conversation *conversation, json_t *message)
{
    send_line(conversation, message);
    json_decref(message);
}

static void count_unanswered(Conversation *conversation, int more)
{
    LOCK_SCOPE(&conversation->lock);
    conversation->unanswered += (unsigned)more;
    g_cond_signal(&conversation->idle);
}

static void *work(void *data)
{
    g_autofree Job *job = data;
    reply(job->conversation, mcp_task_run(job->task, &job->conversation->peer));
    mcp_task_free(job->task);
    count_unanswered(job->conversation, -job->awaited);
    return NULL;
}

static void *announce(void *data)
{
    Conversation *conversation = data;
    mcp_announce_changes(conversation->front, &conversation->peer);
    return NULL;
}

static void take_line(Conversation *conversation, Reader line)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) message = mcp_parse(line, &error);
    if (!message) {
        reply(conversation, rpc_error(NULL, RPC_NOT_JSON, "%s", error->message));
        return;
    }
    const char *method = mcp_text(message, "method");
    if (g_strcmp0(method, "notifications/initialized") == 0 && !conversation->announcing) {
        conversation->announcing = true;
        g_thread_unref(g_thread_new("changes", announce, conversation));
    }

    Job *job = g_new(Job, 1);
    *job = (Job){ conversation, mcp_task_new(conversation->front, "", message),
                  g_strcmp0(method, "subscriptions/listen") != 0 };
    count_unanswered(conversation, job->awaited);
    if (mcp_task_waits(job->task))
        g_thread_unref(g_thread_new("request", work, job));
    else
        work(job);
}

static void take_bytes(Conversation *conversation, McpLines *lines, const void *bytes, size_t size)
{
    mcp_lines_add(lines, bytes, size);
    Reader line;
    for (LineState state; (state = mcp_lines_next(lines, &line)) != LINE_NONE;) {
        if (state == LINE_TOO_LONG)
            reply(conversation, rpc_error(NULL, RPC_BAD_REQUEST, "a message is over %zu MiB",
                                          MCP_MAX_REQUEST_SIZE >> 20));
        else if (line.left)
            take_line(conversation, line);
    }
}

bool mcp_serve_stdio(McpFront *front, int input, int output, GError **error)
{
    static Conversation conversation;
    conversation.front = front;
    conversation.peer = (McpPeer){ send_line, &conversation, -1 };
    conversation.output = output;

    g_auto(McpLines) lines = { MCP_MAX_REQUEST_SIZE };
    uint8_t bytes[READ_SIZE];
    ssize_t size;
    while ((size = fd_read_some(input, bytes, sizeof bytes, DEADLINE_NEVER)) > 0)
        take_bytes(&conversation, &lines, bytes, (size_t)size);
    if (size < 0)
        return fail_errno(error, "cannot read from the MCP client");
    take_bytes(&conversation, &lines, "\n", 1);

    LOCK_SCOPE(&conversation.lock);
    while (conversation.unanswered)
        g_cond_wait(&conversation.idle, &conversation.lock);
    return true;
}
