#include "broker/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "broker/thread.h"
#include "broker/websocket.h"

#define RELAY_SIZE (120 << 10)
#define MAX_DATAGRAM_SIZE 65536

typedef struct {
    Session *session;
    Stream *from, *to;
    WebSocketFilter *filter;
    bool read_failed;
} Direction;

static bool write_to(void *stream, Reader bytes)
{
    return stream_write(stream, bytes.at, bytes.left);
}

static bool pass_on(const Direction *direction, Reader bytes)
{
    if (direction->filter)
        return websocket_filter_feed(direction->filter, bytes) && stream_flush(direction->to);
    return write_to(direction->to, bytes);
}

/* Whether all that was sent got across. */
static bool carry(Direction *direction)
{
    g_autofree uint8_t *buffer = g_malloc(RELAY_SIZE);
    ssize_t size;
    do
        size = stream_read(direction->from, buffer, RELAY_SIZE);
    while (size > 0 && pass_on(direction, reader_of(buffer, (size_t)size)));
    if (direction->filter)
        explicit_bzero(buffer, RELAY_SIZE);

    direction->read_failed = size < 0;
    if (size != 0 || direction->session->lifeline.cut)
        return false;
    stream_finish(direction->to);
    return true;
}

static void *carry_outward(void *data)
{
    Direction *outward = data;
    /* An upstream that stopped reading may still have an answer waiting, such as an error. */
    if (!carry(outward) && outward->read_failed)
        session_cut(outward->session);
    return NULL;
}

void tunnel_run(Session *session, Stream *upstream, Scrubber *echoes)
{
    g_autoptr(WebSocketFilter) filter =
        echoes ? websocket_filter_new(echoes, write_to, session->guest) : NULL;
    Direction outward = { session, session->guest, upstream };
    Direction inward = { session, upstream, session->guest, filter };
    stream_tie(upstream, &session->lifeline, NULL);
    stream_gather(session->guest, filter != NULL);

    pthread_t thread;
    bool started = stream_flush(session->guest) && thread_start(carry_outward, &outward, &thread);
    if (!started || !carry(&inward)) {
        session_drain(session);
        session_cut(session);
    }
    if (started)
        pthread_join(thread, NULL);
    if (session->lifeline.cut)
        stream_spoil(upstream);
}

/* A datagram that finds no room is dropped, as on any network. */
static bool pass_datagram(int from, int to, uint8_t *buffer)
{
    ssize_t size = recv(from, buffer, MAX_DATAGRAM_SIZE, 0);
    if (size < 0)
        return errno == EAGAIN;
    return size == 0 || send(to, buffer, (size_t)size, MSG_NOSIGNAL) >= 0 || errno == EAGAIN ||
           errno == EMSGSIZE || errno == ENOBUFS;
}

void tunnel_run_datagrams(Session *session, int upstream)
{
    g_autofree uint8_t *buffer = g_malloc(MAX_DATAGRAM_SIZE);
    int guest = stream_fd(session->guest);
    struct pollfd fds[] = { { guest, POLLIN }, { upstream, POLLIN } };
    while (poll(fds, G_N_ELEMENTS(fds), -1) >= 0 || errno == EINTR) {
        if ((fds[0].revents & (POLLHUP | POLLERR)) ||
            (fds[0].revents && !pass_datagram(guest, upstream, buffer)) ||
            (fds[1].revents && !pass_datagram(upstream, guest, buffer)))
            break;
    }
}
