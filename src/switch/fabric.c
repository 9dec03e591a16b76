#include "switch/fabric.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/writer.h"

/* From one port in a turn, so that no member keeps the others waiting. */
#define MESSAGES_PER_TURN 16
/* What holding a message costs besides its bytes. */
#define QUEUE_OVERHEAD 128

typedef struct {
    int fd;
    uint32_t address;
    GQueue waiting; /* of GBytes */
    size_t queued;
} Port;

struct Fabric {
    int control;
    size_t queued;
    Port ports[LAN_SUBNET_SIZE];
    uint8_t message[LAN_MAX_MESSAGE_SIZE];
};

Fabric *fabric_new(int control)
{
    Fabric *fabric = g_new0(Fabric, 1);
    fabric->control = control;
    for (size_t i = 0; i < LAN_SUBNET_SIZE; i++)
        fabric->ports[i].fd = -1;
    return fabric;
}

static void drop_first(Fabric *fabric, Port *port)
{
    g_autoptr(GBytes) first = g_queue_pop_head(&port->waiting);
    port->queued -= g_bytes_get_size(first) + QUEUE_OVERHEAD;
    fabric->queued -= g_bytes_get_size(first) + QUEUE_OVERHEAD;
}

static void unplug(Fabric *fabric, Port *port)
{
    fd_close(&port->fd);
    while (port->waiting.length > 0)
        drop_first(fabric, port);
}

void fabric_free(Fabric *fabric)
{
    for (size_t i = 0; i < LAN_SUBNET_SIZE; i++)
        unplug(fabric, &fabric->ports[i]);
    g_free(fabric);
}

static bool hear_daemon(Fabric *fabric)
{
    uint8_t bytes[LAN_ADDRESS_SIZE];
    auto_fd passed = -1;
    ssize_t size = fd_receive(fabric->control, bytes, sizeof bytes, &passed);
    Reader message = reader_of(bytes, (size_t)MAX(size, 0));
    uint32_t address;
    if (!reader_be32(&message, &address))
        return false;
    Port *port = &fabric->ports[address % LAN_SUBNET_SIZE];
    unplug(fabric, port);
    port->address = address;
    port->fd = fd_steal(&passed);
    return fd_send(fabric->control, "", 1, -1) == 1;
}

/* False if it must be tried again. */
static bool hand_over(const Port *port, const void *bytes, size_t size)
{
    return send(port->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

static void flush(Fabric *fabric, Port *port)
{
    while (port->waiting.length > 0) {
        gsize size;
        const void *bytes = g_bytes_get_data(g_queue_peek_head(&port->waiting), &size);
        if (!hand_over(port, bytes, size))
            return;
        drop_first(fabric, port);
    }
}

static void pass_on(Fabric *fabric, const Port *from, size_t size)
{
    Reader message = reader_of(fabric->message, size);
    uint32_t peer;
    if (!reader_be32(&message, &peer))
        return;
    Port *to = &fabric->ports[peer % LAN_SUBNET_SIZE];
    if (to->fd < 0 || to->address != peer)
        return;
    Writer stamp = writer_into(fabric->message, LAN_ADDRESS_SIZE);
    writer_number(&stamp, LAN_ADDRESS_SIZE, from->address);

    size_t cost = size + QUEUE_OVERHEAD;
    if ((to->waiting.length == 0 && hand_over(to, fabric->message, size)) ||
        to->queued + cost > FABRIC_MAX_QUEUED_EACH || fabric->queued + cost > FABRIC_MAX_QUEUED)
        return;
    g_queue_push_tail(&to->waiting, g_bytes_new(fabric->message, size));
    to->queued += cost;
    fabric->queued += cost;
}

/* A plain recv() makes the kernel discard any descriptor that a member sends. */
static void hear_member(Fabric *fabric, Port *port)
{
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        ssize_t size =
            recv(port->fd, fabric->message, sizeof fabric->message, MSG_DONTWAIT | MSG_TRUNC);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            unplug(fabric, port);
        if (size <= 0)
            return;
        if ((size_t)size <= sizeof fabric->message)
            pass_on(fabric, port, (size_t)size);
    }
}

bool fabric_turn(Fabric *fabric)
{
    struct pollfd fds[LAN_SUBNET_SIZE + 1] = { [LAN_SUBNET_SIZE] = { fabric->control, POLLIN } };
    for (size_t i = 0; i < LAN_SUBNET_SIZE; i++) {
        const Port *port = &fabric->ports[i];
        fds[i] = (struct pollfd){ port->fd, port->queued ? POLLIN | POLLOUT : POLLIN };
    }
    if (poll(fds, G_N_ELEMENTS(fds), -1) < 0)
        return errno == EINTR;
    if (fds[LAN_SUBNET_SIZE].revents)
        return hear_daemon(fabric);
    for (size_t i = 0; i < LAN_SUBNET_SIZE; i++) {
        if (fds[i].revents & POLLOUT)
            flush(fabric, &fabric->ports[i]);
        if (fds[i].revents & ~POLLOUT)
            hear_member(fabric, &fabric->ports[i]);
    }
    return true;
}
