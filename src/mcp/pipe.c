#include "mcp/pipe.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "mcp/message.h"

#define KEPT_ERRORS_SIZE 1000

struct McpPipe {
    int fd;
    ByteQueue inbox, outbox, errors;
    json_t *exit;
};

bool mcp_wait(const McpPatience *patience, int fd, short events, GError **error)
{
    struct pollfd fds[] = { { fd, events }, { patience->cancel_fd, POLLIN } };
    int left = deadline_left(patience->deadline);
    if (left == 0 || poll(fds, G_N_ELEMENTS(fds), left) == 0)
        return fail(error, "call.timeout", "no answer came in time");
    return !fds[1].revents || fail(error, "call.cancelled", "the call was cancelled");
}

McpPipe *mcp_pipe_open(const ApiClient *api, const char *sandbox, const char *route,
                       const json_t *args, GError **error)
{
    g_autofree char *base = client_path("/v1/sandboxes/%s", sandbox);
    g_autofree char *path = g_strconcat(base, route, NULL);
    int fd = api_upgrade(api, path, args, error);
    return fd < 0 ? NULL : g_memdup2(&(McpPipe){ fd }, sizeof(McpPipe));
}

void mcp_pipe_free(McpPipe *pipe)
{
    if (!pipe)
        return;
    fd_close(&pipe->fd);
    byte_queue_clear(&pipe->inbox);
    byte_queue_clear(&pipe->outbox);
    byte_queue_clear(&pipe->errors);
    json_decref(pipe->exit);
    g_free(pipe);
}

static void put_frames(ByteQueue *queue, Reader input)
{
    for (Reader part;
         input.left && reader_take(&input, MIN(input.left, CLIENT_FRAME_MAX_PAYLOAD), &part);)
        client_frame_put(queue, CLIENT_FRAME_STDIN, part.at, part.left);
}

void mcp_pipe_set_input(McpPipe *pipe, Reader input)
{
    put_frames(&pipe->outbox, input);
    client_frame_put(&pipe->outbox, CLIENT_FRAME_STDIN, NULL, 0);
}

bool mcp_pipe_write(McpPipe *pipe, Reader input, Deadline deadline)
{
    ByteQueue frames = { 0 };
    put_frames(&frames, input);
    bool written = fd_write_all(pipe->fd, byte_queue_view(&frames).at, frames.size, deadline);
    byte_queue_clear(&frames);
    return written;
}

void mcp_pipe_shut(McpPipe *pipe)
{
    shutdown(pipe->fd, SHUT_RDWR);
}

static bool is_passing(ssize_t size)
{
    return size < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool exchange(McpPipe *pipe, const McpPatience *patience, GError **error)
{
    Reader unsent = byte_queue_view(&pipe->outbox);
    if (!mcp_wait(patience, pipe->fd, unsent.left ? POLLIN | POLLOUT : POLLIN, error))
        return false;
    ssize_t size =
        unsent.left ? send(pipe->fd, unsent.at, unsent.left, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (!is_passing(size))
        byte_queue_drop(&pipe->outbox, size < 0 ? unsent.left : (size_t)size);

    uint8_t bytes[CLIENT_FRAME_MAX_PAYLOAD];
    size = recv(pipe->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size > 0)
        byte_queue_add(&pipe->inbox, bytes, (size_t)size);
    return size > 0 || is_passing(size) || fail(error, "exec.lost", "the command's stream ended");
}

bool mcp_pipe_next(McpPipe *pipe, const McpPatience *patience, ClientFrame *ret, GError **error)
{
    for (;;) {
        if (client_frame_take(&pipe->inbox, ret) != CLIENT_FRAME_WHOLE) {
            if (!exchange(pipe, patience, error))
                return false;
        } else if (ret->type == CLIENT_FRAME_EXIT) {
            pipe->exit = json_parse(ret->payload.at, ret->payload.left, error);
            return pipe->exit != NULL;
        } else if (ret->type == CLIENT_FRAME_STDERR) {
            byte_queue_add(&pipe->errors, ret->payload.at, ret->payload.left);
            byte_queue_drop(&pipe->errors,
                            pipe->errors.size - MIN(pipe->errors.size, KEPT_ERRORS_SIZE));
            return true;
        } else if (ret->type == CLIENT_FRAME_STDOUT) {
            return true;
        }
    }
}

const json_t *mcp_pipe_exit(const McpPipe *pipe)
{
    return pipe->exit;
}

char *mcp_pipe_last_words(const McpPipe *pipe)
{
    const char *ours = json_get_string(json_object_get(pipe->exit, "error"), "message");
    if (ours)
        return g_strdup(ours);
    g_autofree char *text = mcp_text_of_bytes(byte_queue_view(&pipe->errors));
    g_strstrip(g_strdelimit(text, "\r\n\t", ' '));
    return g_strdup_printf("status %d%s%s", (int)json_get_integer(pipe->exit, "status", -1),
                           *text ? ": " : "", text);
}
