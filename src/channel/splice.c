/* Joins a stream to a socket, as a forwarded port needs. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "channel/stream.h"

#define BUFFER_SIZE 32768
#define GRACE_MS 10000

typedef struct {
    ChannelStream *stream;
    int socket;
    bool progressed, socket_ended, half_closed, done;
    Reader to_guest, to_socket;
    uint8_t to_guest_bytes[BUFFER_SIZE], to_socket_bytes[BUFFER_SIZE];
} Splice;

static bool must_wait(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static void carry_to_guest(Splice *s)
{
    if (s->to_guest.left == 0 && !s->socket_ended) {
        ssize_t size = recv(s->socket, s->to_guest_bytes, BUFFER_SIZE, MSG_DONTWAIT);
        if (size < 0) {
            s->done |= !must_wait();
            return;
        }
        s->to_guest = reader_of(s->to_guest_bytes, (size_t)size);
        s->socket_ended = size == 0;
        if (s->socket_ended)
            channel_stream_close_input(s->stream);
    }
    size_t size = channel_stream_offer(s->stream, s->to_guest.at, s->to_guest.left);
    s->progressed |= size && reader_skip(&s->to_guest, size);
}

static void carry_to_socket(Splice *s)
{
    if (s->to_socket.left == 0) {
        size_t size;
        ChannelEvent event = channel_stream_take(s->stream, s->to_socket_bytes, BUFFER_SIZE, &size);
        s->progressed |= event != CHANNEL_NOTHING;
        s->done |= event == CHANNEL_END;
        if (event == CHANNEL_STDOUT_END)
            s->half_closed = shutdown(s->socket, SHUT_WR) == 0;
        if (event != CHANNEL_STDOUT)
            return;
        s->to_socket = reader_of(s->to_socket_bytes, size);
    }
    ssize_t size = send(s->socket, s->to_socket.at, s->to_socket.left, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0)
        s->done |= !must_wait();
    else
        s->progressed |= reader_skip(&s->to_socket, (size_t)size);
}

static void wait_for_change(Splice *s)
{
    short events = (short)((s->to_guest.left || s->socket_ended ? 0 : POLLIN) |
                           (s->to_socket.left ? POLLOUT : 0));
    struct pollfd fds[] = { { s->socket, events }, { channel_stream_fd(s->stream), POLLIN } };
    if (poll(fds, G_N_ELEMENTS(fds), -1) <= 0 || !(fds[0].revents & (POLLHUP | POLLERR)) || events)
        return;

    /* The socket is closed both ways. What it sent still gets a while to reach the guest. */
    s->done |= s->socket_ended && !s->half_closed;
    s->done = s->done || !fd_wait(fds[1].fd, POLLIN, deadline_in(GRACE_MS));
}

void channel_stream_splice(ChannelStream *stream, int socket)
{
    g_autofree Splice *s = g_new0(Splice, 1);
    s->stream = stream;
    s->socket = socket;
    while (!s->done) {
        s->progressed = false;
        channel_stream_rearm(stream);
        carry_to_guest(s);
        carry_to_socket(s);
        if (!s->progressed && !s->done)
            wait_for_change(s);
    }
}
