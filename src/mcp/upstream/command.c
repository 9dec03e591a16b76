/* command.c - a server that runs in its sandbox, and speaks on its standard streams. */
#include <poll.h>
#include <sys/eventfd.h>

#include "base/lock.h"
#include "mcp/upstream/transport.h"

#define WRITE_MS 30000
#define MAX_UNREAD_NOTICES 64
#define MAX_NOTICE_SIZE 16384

typedef struct {
    int64_t id;
    int bell;
    GQueue unread;
    bool answered;
    GError *failure;
} Pending;

typedef struct {
    McpTransport transport;
    McpPipe *pipe;
    GThread *listener;
    GMutex write_lock;

    GMutex lock; /* guards these two */
    GQueue pending;
    GError *end;
} Command;

/* Half a line would garble the next, so a server that does not read is dropped. */
static bool send_message(Command *command, const json_t *message, GError **error)
{
    g_autofree char *line = mcp_line(message);
    LOCK_SCOPE(&command->write_lock);
    if (mcp_pipe_write(command->pipe, reader_of(line, strlen(line)), deadline_in(WRITE_MS)))
        return true;
    mcp_pipe_shut(command->pipe);
    return fail(error, "server.failed", "the server does not read its input");
}

static void fail_pending(Command *command, const GError *failure)
{
    LOCK_SCOPE(&command->lock);
    for (GList *link = command->pending.head; link; link = link->next) {
        Pending *pending = link->data;
        if (!pending->failure)
            pending->failure = g_error_copy(failure);
        eventfd_write(pending->bell, 1);
    }
}

/* Takes `*message` if someone waits for it, so that no two threads hold it. */
static void post(Command *command, int64_t id, json_t **message, size_t size)
{
    bool is_notice = json_object_get(*message, "method");
    LOCK_SCOPE(&command->lock);
    for (GList *link = command->pending.head; link; link = link->next) {
        Pending *pending = link->data;
        if (pending->id != id || pending->answered ||
            (is_notice && (size > MAX_NOTICE_SIZE || pending->unread.length >= MAX_UNREAD_NOTICES)))
            continue;
        pending->answered = !is_notice;
        g_queue_push_tail(&pending->unread, g_steal_pointer(message));
        eventfd_write(pending->bell, 1);
        return;
    }
}

/* Servers do print stray text, which is skipped. A message that we cannot read may be anyone's
 * answer, so nobody is left waiting for it. */
static void hear_line(Command *command, LineState state, Reader line)
{
    Reader start = line;
    if (state == LINE_WHOLE && !reader_literal(&start, "{\"") && !reader_literal(&start, "{ \""))
        return;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) message =
        state == LINE_WHOLE ? mcp_parse(line, &error)
                            : fail_null(&error, "server.too_large", "a message of over %zu MiB",
                                        MCP_MAX_ANSWER_SIZE >> 20);
    if (!message) {
        g_autoptr(GError) failure = NULL;
        fail(&failure, "server.damaged", "the server sent %s", error->message);
        fail_pending(command, failure);
    } else if (mcp_transport_addressee(message)) {
        post(command, mcp_transport_addressee(message), &message, line.left);
    } else {
        g_autoptr(json_t) answer = mcp_transport_hear(&command->transport, message);
        if (answer)
            send_message(command, answer, NULL);
    }
}

static void *listen_to_server(void *data)
{
    Command *command = data;
    g_auto(McpLines) lines = { MCP_MAX_ANSWER_SIZE };
    ClientFrame frame;
    while (mcp_pipe_next(command->pipe, &(McpPatience){ DEADLINE_NEVER, -1 }, &frame, NULL) &&
           frame.type != CLIENT_FRAME_EXIT) {
        if (frame.type == CLIENT_FRAME_STDOUT)
            mcp_lines_add(&lines, frame.payload.at, frame.payload.left);
        Reader line = { 0 };
        for (LineState state; (state = mcp_lines_next(&lines, &line)) != LINE_NONE;)
            hear_line(command, state, line);
    }

    g_autofree char *words = mcp_pipe_last_words(command->pipe);
    command->transport.over = true;
    g_mutex_lock(&command->lock);
    fail(&command->end, "server.failed", "the server has ended (%s)", words);
    g_mutex_unlock(&command->lock);
    fail_pending(command, command->end);
    return NULL;
}

static json_t *take_unread(Command *command, Pending *pending, GError **error)
{
    LOCK_SCOPE(&command->lock);
    json_t *message = g_queue_pop_head(&pending->unread);
    const GError *failure = pending->failure ? pending->failure : command->end;
    if (!message && failure)
        g_propagate_error(error, g_error_copy(failure));
    return message;
}

static json_t *await_response(Command *command, Pending *pending, McpWait *wait, GError **error)
{
    for (;;) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) message = take_unread(command, pending, &failure);
        if (message && mcp_transport_deliver(wait, message))
            return g_steal_pointer(&message);
        if (failure || (!message && !mcp_wait(&wait->patience, pending->bell, POLLIN, &failure))) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        eventfd_t rings;
        eventfd_read(pending->bell, &rings);
    }
}

static void drop_message(void *message)
{
    json_decref(message);
}

static json_t *exchange(McpTransport *transport, const json_t *message, const json_t *headers,
                        McpWait *wait, GError **error)
{
    Command *command = (Command *)transport;
    if (!rpc_id(message))
        return send_message(command, message, error) ? json_null() : NULL;
    auto_fd bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return fail_errno_null(error, "cannot wait for the server");
    Pending pending = { json_get_integer(message, "id", 0), bell };
    g_mutex_lock(&command->lock);
    g_queue_push_tail(&command->pending, &pending);
    g_mutex_unlock(&command->lock);

    /* If this fails, the listener is about to say why. */
    wait->sent = !transport->over;
    send_message(command, message, NULL);
    json_t *response = await_response(command, &pending, wait, error);

    LOCK_SCOPE(&command->lock);
    g_queue_remove(&command->pending, &pending);
    g_queue_clear_full(&pending.unread, drop_message);
    g_clear_error(&pending.failure);
    return response;
}

static void command_free(McpTransport *transport)
{
    Command *command = (Command *)transport;
    mcp_pipe_shut(command->pipe);
    if (command->listener)
        g_thread_join(command->listener);
    mcp_pipe_free(command->pipe);
    g_clear_error(&command->end);
    g_mutex_clear(&command->lock);
    g_mutex_clear(&command->write_lock);
    g_free(command);
}

McpTransport *mcp_command_open(const ApiClient *api, const json_t *server, const json_t *sandbox,
                               GError **error)
{
    g_autoptr(json_t) args =
        json_pack("{sO sb}", "argv", json_object_get(server, "command"), "stdin", true);
    McpPipe *pipe = mcp_pipe_open(api, json_get_string(sandbox, "name"), "/exec", args, error);
    if (!pipe)
        return NULL;
    Command *command = g_new0(Command, 1);
    command->transport.exchange = exchange;
    command->transport.free = command_free;
    command->pipe = pipe;
    g_mutex_init(&command->lock);
    g_mutex_init(&command->write_lock);
    command->listener = g_thread_try_new("mcp", listen_to_server, command, NULL);
    if (command->listener)
        return &command->transport;
    command_free(&command->transport);
    return fail_null(error, "daemon.busy", "the daemon cannot start another thread");
}
