/* socket.c - the transport over a plain socket. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "http/connection.h"

/* The idle limit applies to each slice, so a large write may take as long as it keeps moving. */
#define WRITE_SLICE 65536

static Deadline next_deadline(const HttpSocket *socket)
{
    Deadline idle = socket->idle_ms > 0 ? deadline_in(socket->idle_ms) : DEADLINE_NEVER;
    return socket->deadline > 0 ? MIN(idle, socket->deadline) : idle;
}

static ssize_t receive(const HttpSocket *socket, void *bytes, size_t size, int flags)
{
    Deadline deadline = next_deadline(socket);
    for (;;) {
        ssize_t received = recv(socket->fd, bytes, size, flags | MSG_DONTWAIT);
        if (received >= 0 || (errno != EAGAIN && errno != EINTR))
            return received;
        if (!fd_wait(socket->fd, POLLIN, deadline))
            return -1;
    }
}

static ssize_t socket_read(void *context, void *bytes, size_t size)
{
    return receive(context, bytes, size, 0);
}

static ssize_t socket_peek(void *context, void *bytes, size_t size)
{
    return receive(context, bytes, size, MSG_PEEK);
}

static bool socket_write(void *context, const void *bytes, size_t size)
{
    const HttpSocket *socket = context;
    Reader rest = reader_of(bytes, size), slice;
    while (rest.left > 0)
        if (!reader_take(&rest, MIN(rest.left, WRITE_SLICE), &slice) ||
            !fd_write_all(socket->fd, slice.at, slice.left, next_deadline(socket)))
            return false;
    return true;
}

HttpTransport http_socket_transport(HttpSocket *socket)
{
    return (HttpTransport){ socket_read, socket_peek, socket_write, socket };
}
