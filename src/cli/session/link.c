#include "cli/session/link.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "cli/client.h"
#include "cli/command.h"
#include "http/api.h"

bool session_link_open(SessionLink *link, const char *sandbox, const char *route,
                       const json_t *args, GError **error)
{
    g_autofree char *base = client_path("/v1/sandboxes/%s", sandbox);
    g_autofree char *path = g_strconcat(base, route, NULL);
    *link = (SessionLink){ .fd = client_upgrade(path, args, error) };
    return link->fd >= 0;
}

void session_link_clear(SessionLink *link)
{
    fd_close(&link->fd);
    byte_queue_clear(&link->inbox);
    byte_queue_clear(&link->outbox);
    json_decref(g_steal_pointer(&link->exit));
}

size_t session_link_room(const SessionLink *link)
{
    return MIN(CLIENT_INPUT_WINDOW - link->untaken, CLIENT_FRAME_MAX_PAYLOAD);
}

void session_link_put_input(SessionLink *link, const void *bytes, size_t size)
{
    client_frame_put(&link->outbox, CLIENT_FRAME_STDIN, bytes, size);
    link->untaken += size;
}

/* If the daemon no longer reads, the reason is on its way to us. */
void session_link_flush(SessionLink *link)
{
    Reader bytes = byte_queue_view(&link->outbox);
    ssize_t size =
        bytes.left ? send(link->fd, bytes.at, bytes.left, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (size >= 0)
        byte_queue_drop(&link->outbox, (size_t)size);
    else if (errno != EAGAIN && errno != EINTR)
        byte_queue_clear(&link->outbox);
}

static bool note_frame(SessionLink *link, ClientFrame frame, GError **error)
{
    uint32_t taken;
    if (frame.type == CLIENT_FRAME_TAKEN && reader_be32(&frame.payload, &taken))
        link->untaken -= MIN(taken, link->untaken);
    if (frame.type != CLIENT_FRAME_EXIT)
        return true;
    link->exit = json_parse(frame.payload.at, frame.payload.left, error);
    return link->exit != NULL;
}

bool session_link_next(SessionLink *link, ClientFrame *ret, GError **error)
{
    *ret = (ClientFrame){ 0 };
    while (!link->exit) {
        ClientFrame frame;
        ClientFrameState state = client_frame_take(&link->inbox, &frame);
        if (state == CLIENT_FRAME_WHOLE) {
            bool is_output = frame.type == CLIENT_FRAME_STDOUT || frame.type == CLIENT_FRAME_STDERR;
            if (is_output && frame.payload.left) {
                *ret = frame;
                return true;
            }
            if (!note_frame(link, frame, error))
                return false;
            continue;
        }

        uint8_t bytes[CLIENT_FRAME_MAX_PAYLOAD];
        ssize_t size =
            state == CLIENT_FRAME_PARTIAL ? recv(link->fd, bytes, sizeof bytes, MSG_DONTWAIT) : 0;
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return true;
        if (size <= 0)
            return fail(error, "daemon.lost",
                        "the daemon went away while the command ran\n"
                        "See the sandbox's state with: kosa8 ls");
        byte_queue_add(&link->inbox, bytes, (size_t)size);
    }
    return true;
}

bool session_link_status(const SessionLink *link, int *ret_status, GError **error)
{
    int status = (int)json_get_integer(link->exit, "status", EXIT_OWN_FAILURE);
    if (status == EXIT_OWN_FAILURE && json_object_get(link->exit, "error"))
        return api_error_from_json(link->exit, error);
    *ret_status = status;
    return true;
}
