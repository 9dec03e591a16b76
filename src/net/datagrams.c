#include "net/datagrams.h"

#include <errno.h>
#include <sys/socket.h>

#define MAX_PAYLOAD_SIZE (NET_MTU - IP_HEADER_SIZE - UDP_HEADER_SIZE)
#define MAX_WAITING_SIZE 8192 /* for all but the first */

void datagrams_open(Flow *flow, int fd)
{
    flow->state = FLOW_OPEN;
    flow->fd = fd;
    flow->watch_index = -1;
    for (GSList *item = flow->waiting; item; item = item->next) {
        gsize size;
        const void *bytes = g_bytes_get_data(item->data, &size);
        datagrams_pass(flow, reader_of(bytes, size));
    }
    g_clear_slist(&flow->waiting, (GDestroyNotify)g_bytes_unref);
}

void datagrams_pass(Flow *flow, Reader payload)
{
    flow->expires = deadline_in(DATAGRAMS_IDLE_MS);
    /* To the broker, an empty message would read as the end. */
    if (payload.left == 0)
        return;
    if (flow->state == FLOW_OPEN)
        send(flow->fd, payload.at, payload.left, MSG_DONTWAIT | MSG_NOSIGNAL);
    else if (!flow->waiting || (g_slist_length(flow->waiting) < DATAGRAMS_MAX_WAITING &&
                                payload.left <= MAX_WAITING_SIZE))
        flow->waiting = g_slist_append(flow->waiting, g_bytes_new(payload.at, payload.left));
}

void datagrams_close(Flows *flows, Flow *flow)
{
    fd_close(&flow->fd);
    flows_remove(flows, flow);
}

static bool is_open(const Flow *flow)
{
    return flow->key.protocol == EGRESS_UDP && flow->state == FLOW_OPEN;
}

void datagrams_watch(Flows *flows, Watch *watch)
{
    for (Flow *flow = NULL; (flow = flows_next(flows, flow));) {
        if (!is_open(flow))
            continue;
        if (deadline_left(flow->expires) == 0) {
            datagrams_close(flows, flow);
            continue;
        }
        flow->watch_index = watch_fd(watch, flow->fd, POLLIN);
        watch_until(watch, flow->expires);
    }
}

void datagrams_serve(Flows *flows, Cable *cable, const Watch *watch)
{
    static uint8_t payload[MAX_PAYLOAD_SIZE];
    for (Flow *flow = NULL; (flow = flows_next(flows, flow));) {
        if (!is_open(flow) || !watch_events(watch, flow->watch_index))
            continue;
        ssize_t size = recv(flow->fd, payload, sizeof payload, MSG_DONTWAIT | MSG_TRUNC);
        if (size == 0 || (size < 0 && errno != EAGAIN)) {
            datagrams_close(flows, flow);
        } else if (size > 0 && (size_t)size <= sizeof payload) {
            flow->expires = deadline_in(DATAGRAMS_IDLE_MS);
            cable_send_udp(cable, flow->key.remote, flow_guest(flow),
                           reader_of(payload, (size_t)size));
        }
    }
}
