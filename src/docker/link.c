#include "docker/link.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "docker/values.h"
#include "http/api.h"

#define MAX_COMPLAINT_SIZE 1024
#define LAST_WAIT_MS 5000

Link *link_open(const Call *call, const char *method, const char *sandbox, const char *route,
                json_t *args, GError **error)
{
    g_autoptr(json_t) owned = args;
    g_autofree char *base = sandbox ? client_path("/v1/sandboxes/%s", sandbox) : g_strdup("");
    g_autofree char *path = g_strconcat(base, route, NULL);
    int fd = (g_str_equal(method, "GET") ? api_watch : api_upgrade)(&call->api, path, owned, error);
    if (fd < 0)
        return NULL;
    Link *link = g_new(Link, 1);
    *link = (Link){ fd, call->socket->fd, DEADLINE_NEVER, .complaint = g_string_new(NULL) };
    return link;
}

void link_free(Link *link)
{
    fd_close(&link->fd);
    byte_queue_clear(&link->inbox);
    json_decref(link->exit);
    g_string_free(link->complaint, TRUE);
    g_free(link);
}

static bool receive(Link *link)
{
    struct pollfd fds[] = { { link->fd, POLLIN }, { link->client, 0 } };
    do
        if (deadline_left(link->deadline) == 0)
            return false;
    while (poll(fds, G_N_ELEMENTS(fds), deadline_left(link->deadline)) <= 0);
    uint8_t part[CLIENT_FRAME_MAX_PAYLOAD];
    ssize_t size = fds[1].revents ? 0 : fd_read_some(link->fd, part, sizeof part, DEADLINE_NEVER);
    if (size > 0)
        byte_queue_add(&link->inbox, part, (size_t)size);
    return size > 0;
}

bool link_next(Link *link, ClientFrame *ret)
{
    while (!link->exit) {
        ClientFrameState state = client_frame_take(&link->inbox, ret);
        if (state == CLIENT_FRAME_PARTIAL && receive(link))
            continue;
        if (state != CLIENT_FRAME_WHOLE)
            break;
        if (ret->type == CLIENT_FRAME_STDOUT || ret->type == CLIENT_FRAME_STDERR)
            return true;
        if (ret->type == CLIENT_FRAME_EXIT)
            link->exit = json_parse(ret->payload.at, ret->payload.left, NULL);
    }
    return false;
}

bool link_next_data(Link *link, Reader *ret)
{
    for (ClientFrame frame; link_next(link, &frame);) {
        *ret = frame.payload;
        if (frame.type == CLIENT_FRAME_STDOUT)
            return true;
        g_string_append_len(link->complaint, (const char *)ret->at,
                            (gssize)MIN(ret->left, MAX_COMPLAINT_SIZE - link->complaint->len));
    }
    return false;
}

bool link_finish_tool(Link *link, GError **error)
{
    for (Reader dropped; link_next_data(link, &dropped);)
        continue;
    if (!link->exit)
        return fail(error, "http.io", "the stream was cut");
    if (json_get_integer(link->exit, "status", -1) == 0)
        return true;
    if (link->complaint->len == 0)
        return api_error_from_json(link->exit, error);
    const char *text = g_strchomp(link->complaint->str);
    bool missing = g_str_has_suffix(text, "No such file or directory");
    return fail(error, missing ? "file.not_found" : "file.invalid", "in the container: %s", text);
}

GBytes *link_collect(Link *link, size_t max_size, GError **error)
{
    g_autoptr(GByteArray) all = g_byte_array_new();
    for (Reader data; link_next_data(link, &data);) {
        if (data.left > max_size - all->len)
            return fail_null(error, "guest.too_large", "the container's answer is over %zu bytes",
                             max_size);
        g_byte_array_append(all, data.at, (guint)data.left);
    }
    return link_finish_tool(link, error) ? g_byte_array_free_to_bytes(g_steal_pointer(&all)) : NULL;
}

bool link_post(Link *link, ClientFrameType type, const void *bytes, size_t size)
{
    ByteQueue frames = { 0 };
    Reader rest = reader_of(bytes, size), part;
    while (reader_take(&rest, MIN(rest.left, CLIENT_FRAME_MAX_PAYLOAD), &part)) {
        client_frame_put(&frames, type, part.at, part.left);
        if (rest.left == 0)
            break;
    }
    LOCK_SCOPE(&link->writing);
    bool sent = fd_write_all(link->fd, frames.bytes, frames.size, DEADLINE_NEVER);
    byte_queue_clear(&frames);
    return sent;
}

bool link_write_input(void *context, const void *bytes, size_t size, GError **error)
{
    /* The daemon goes on reading input while its reports of what was taken wait. */
    Link *link = context;
    return size == 0 || link_post(link, CLIENT_FRAME_STDIN, bytes, size) ||
           link_finish_tool(link, error);
}

bool link_end_tool(Link *link, GError **error)
{
    (void)!link_post(link, CLIENT_FRAME_STDIN, NULL, 0);
    return link_finish_tool(link, error);
}

bool link_let_tool_end(Link *link, GError **error)
{
    link->client = -1;
    link->deadline = deadline_in(LAST_WAIT_MS);
    return link_end_tool(link, error);
}

bool streams_write(Call *call, Streams streams, ClientFrameType type, Reader output)
{
    if (output.left == 0 || !(type == CLIENT_FRAME_STDOUT ? streams.output : streams.errors))
        return true;
    g_autofree uint8_t *bytes = g_malloc(output.left + 8);
    Writer frame = writer_into(bytes, output.left + 8);
    if (!streams.tty) {
        writer_number(&frame, 4, (uint32_t)type << 24);
        writer_number(&frame, 4, output.left);
    }
    writer_bytes(&frame, output.at, output.left);
    return call_write(call, bytes, frame.size, NULL);
}

void streams_tell_denials(Call *call, Streams streams, const json_t *denied)
{
    g_autofree char *lines = describe_denials(denied);
    g_autoptr(GString) text = g_string_new(lines);
    if (streams.tty)
        g_string_replace(text, "\n", "\r\n", 0);
    (void)!streams_write(call, streams, CLIENT_FRAME_STDERR, reader_of(text->str, text->len));
}

typedef struct {
    Call *call;
    Link *link;
} Feeder;

static void *feed(void *data)
{
    const Feeder *feeder = data;
    uint8_t part[CLIENT_FRAME_MAX_PAYLOAD];
    bool open = true;
    ssize_t size;
    /* Input that nobody takes is still read: closing over it would reset the client's output. */
    while ((size = http_read_raw(feeder->call->connection, part, sizeof part)) > 0)
        open = open && link_post(feeder->link, CLIENT_FRAME_STDIN, part, (size_t)size);
    (void)!(open && link_post(feeder->link, CLIENT_FRAME_STDIN, NULL, 0));
    return NULL;
}

void streams_relay(Call *call, Streams streams, Link *link)
{
    Feeder feeder = { call, link };
    GThread *thread = streams.input ? g_thread_try_new("input", feed, &feeder, NULL) : NULL;
    if (streams.input && !thread)
        return;
    for (ClientFrame frame; link_next(link, &frame);)
        if (!streams_write(call, streams, frame.type, frame.payload))
            break;
    shutdown(link->fd, SHUT_RDWR);
    shutdown(call->socket->fd, SHUT_RD);
    if (thread)
        g_thread_join(thread);
}
