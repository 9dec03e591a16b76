#include "net/streams.h"

#include <errno.h>
#include <libslirp.h>
#include <sys/socket.h>

/* libslirp gives its resolver's address special treatment; the guard admits nothing to this one. */
#define UNUSED_ADDRESS (EGRESS_NETWORK | 254)
/* libslirp announces that its 64 KiB window has reopened only if it grew by two segments. Were they
 * larger than a third of it, an upload would wait for the guest's next probe. */
#define MAX_SEGMENT_SIZE (UINT16_MAX / 3)

struct Streams {
    Flows *flows;
    Cable *cable;
    Slirp *slirp;
    Watch *watch;
    size_t open;
    struct {
        Flow *flow;
        bool has_unwritten; /* libslirp still holds bytes for the broker */
    } by_fd[NET_MAX_FDS];
};

static const struct {
    int slirp;
    short poll;
} event_names[] = {
    { SLIRP_POLL_IN, POLLIN },
    { SLIRP_POLL_OUT, POLLOUT },
    { SLIRP_POLL_ERR, POLLERR },
    { SLIRP_POLL_HUP, POLLHUP },
};

static int offered_fd = -1;

int streams_claim_socket(void)
{
    if (offered_fd < 0)
        errno = EACCES;
    return fd_steal(&offered_fd);
}

static bool is_after(uint32_t sequence, uint32_t other)
{
    return (int32_t)(sequence - other) > 0;
}

static ssize_t send_to_guest(const void *bytes, size_t size, void *opaque)
{
    Streams *streams = opaque;
    Packet packet;
    if (!packet_parse(reader_of(bytes, size), &packet) || packet.kind != PACKET_TCP)
        return (ssize_t)size;
    Flow *flow = flows_find(streams->flows, (FlowKey){ EGRESS_TCP, packet.to.port, packet.from });
    if (flow && flow->state != FLOW_OPEN)
        return (ssize_t)size;
    if (flow && (packet.flags & SEGMENT_ACK)) {
        uint32_t end = packet_sequence_end(&packet);
        if ((packet.flags & SEGMENT_SYN) || is_after(end, flow->sent))
            flow->sent = end;
        flow->received = packet.acknowledged;
        flow->awaits_handshake = packet.flags & SEGMENT_SYN;
        flow->remote_finished |= packet.flags & SEGMENT_FIN;
    }

    Writer frame = cable_reserve(streams->cable);
    writer_bytes(&frame, packet_guest_mac, MAC_SIZE);
    writer_bytes(&frame, packet_host_mac, MAC_SIZE);
    writer_number(&frame, 2, ETHERNET_IP);
    writer_bytes(&frame, packet.datagram.at, packet.datagram.left);
    cable_commit(streams->cable, &frame);
    return (ssize_t)size;
}

/* libslirp calls this just before it closes a stream. */
static void forget_fd(int fd, void *opaque)
{
    Streams *streams = opaque;
    if (fd < 0 || fd >= NET_MAX_FDS || !streams->by_fd[fd].flow)
        return;
    flows_remove(streams->flows, g_steal_pointer(&streams->by_fd[fd].flow));
    streams->open--;
}

static int64_t read_clock(void *opaque)
{
    return g_get_monotonic_time() * 1000;
}

static void ignore_fd(int fd, void *opaque)
{
}

static void ignore_error(const char *message, void *opaque)
{
}

static void ignore_notice(void *opaque)
{
}

Streams *streams_new(Flows *flows, Cable *cable)
{
    /* Only IPv6 needs the timer callbacks. */
    static const SlirpCb callbacks = {
        .send_packet = send_to_guest,
        .guest_error = ignore_error,
        .clock_get_ns = read_clock,
        .register_poll_fd = ignore_fd,
        .unregister_poll_fd = forget_fd,
        .notify = ignore_notice,
    };
    SlirpConfig config = {
        .version = 4,
        .in_enabled = true,
        .vnetwork = { htonl(EGRESS_NETWORK) },
        .vnetmask = { htonl(egress_prefix_mask(24)) },
        .vhost = { htonl(EGRESS_GATEWAY) },
        .vnameserver = { htonl(UNUSED_ADDRESS) },
        .if_mtu = MAX_SEGMENT_SIZE + IP_HEADER_SIZE + TCP_HEADER_SIZE,
        .if_mru = NET_MTU,
        .disable_dns = true,
        .disable_dhcp = true,
    };
    Streams *streams = g_new0(Streams, 1);
    streams->flows = flows;
    streams->cable = cable;
    streams->slirp = slirp_new(&config, &callbacks, streams);

    /* Announce the guest, so that libslirp never has to ask for its MAC. */
    uint8_t bytes[COMPOSE_OVERHEAD];
    Writer announcement = writer_into(bytes, sizeof bytes);
    compose_arp(&announcement, ARP_REQUEST, EGRESS_GUEST, EGRESS_GUEST);
    slirp_input(streams->slirp, bytes, (int)announcement.size);
    return streams;
}

void streams_free(Streams *streams)
{
    slirp_cleanup(streams->slirp);
    g_free(streams);
}

static void speak_for_guest(Streams *streams, const Flow *flow, uint8_t flags, uint32_t sequence)
{
    uint8_t bytes[COMPOSE_OVERHEAD];
    Writer frame = writer_into(bytes, sizeof bytes);
    compose_tcp(&frame, &(Segment){ .from = flow_guest(flow),
                                    .to = flow->key.remote,
                                    .sequence = sequence,
                                    .flags = flags,
                                    .segment_size = flags & SEGMENT_SYN ? flow->segment_size : 0 });
    slirp_input(streams->slirp, bytes, (int)frame.size);
}

void streams_open(Streams *streams, Flow *flow, int fd)
{
    if (fd >= NET_MAX_FDS) {
        fd_close(&fd);
        flows_remove(streams->flows, flow);
        return;
    }
    flow->state = FLOW_OPEN;
    flow->fd = offered_fd = fd;
    streams->by_fd[fd].flow = flow;
    streams->open++;
    speak_for_guest(streams, flow, SEGMENT_SYN, flow->first_sequence);
    if (offered_fd >= 0) {
        forget_fd(offered_fd, streams);
        fd_close(&offered_fd);
    }
}

void streams_pass(Streams *streams, Flow *flow, const Packet *segment)
{
    uint32_t id = flow->id, end = packet_sequence_end(segment);
    /* libslirp forgets the segment size that a SYN offered while it connects, but heeds a repeat.
     */
    if (flow->awaits_handshake) {
        flow->awaits_handshake = false;
        speak_for_guest(streams, flow, SEGMENT_SYN, flow->first_sequence);
        if (!flows_find_id(streams->flows, id))
            return;
    }
    slirp_input(streams->slirp, segment->frame.at, (int)segment->frame.left);
    if (!flows_find_id(streams->flows, id))
        return;
    flow->guest_finished |= (segment->flags & SEGMENT_FIN) && flow->received == end;
    flow->finish_acknowledged |= flow->remote_finished && segment->acknowledged == flow->sent;
}

void streams_abandon(Streams *streams, Flow *flow)
{
    flow->state = FLOW_ENDED;
    /* libslirp ignores a reset during its handshake, but then it finds the stream shut. */
    shutdown(flow->fd, SHUT_RDWR);
    speak_for_guest(streams, flow, SEGMENT_RST, flow->received);
}

void streams_reset(Streams *streams, Flow *flow)
{
    cable_send_tcp(streams->cable, &(Segment){ .from = flow->key.remote,
                                               .to = flow_guest(flow),
                                               .sequence = flow->sent,
                                               .acknowledged = flow->received,
                                               .flags = SEGMENT_RST | SEGMENT_ACK });
    streams_abandon(streams, flow);
}

static int add_to_watch(int fd, int wanted, void *opaque)
{
    Streams *streams = opaque;
    int events = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(event_names); i++)
        events |= wanted & event_names[i].slirp ? event_names[i].poll : 0;
    streams->by_fd[fd].has_unwritten = wanted & SLIRP_POLL_OUT;
    return watch_fd(streams->watch, fd, (short)events);
}

static int events_from_watch(int index, void *opaque)
{
    const Streams *streams = opaque;
    const struct pollfd *watched = &streams->watch->fds[index];
    int events = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(event_names); i++)
        events |= watched->revents & event_names[i].poll ? event_names[i].slirp : 0;
    /* A hang-up makes libslirp read, even with no room to read into. Let it write instead. */
    if (!(watched->events & POLLIN) && events)
        return SLIRP_POLL_OUT;
    return events;
}

void streams_watch(Streams *streams, Watch *watch)
{
    uint32_t timeout = UINT32_MAX;
    streams->watch = watch;
    slirp_pollfds_fill(streams->slirp, &timeout, add_to_watch, streams);

    /* Nothing is lost or reordered on the cable, so TIME-WAIT would only hold descriptors. */
    for (Flow *flow = NULL; (flow = flows_next(streams->flows, flow));) {
        if (flow->key.protocol != EGRESS_TCP || flow->state != FLOW_OPEN)
            continue;
        bool drained = !streams->by_fd[flow->fd].has_unwritten;
        streams->by_fd[flow->fd].has_unwritten = false;
        if (drained && flow->guest_finished && flow->finish_acknowledged)
            streams_abandon(streams, flow);
    }
    /* libslirp asks to be woken every second, even with nothing to do. */
    if (streams->open)
        watch_until(watch, deadline_in(timeout));
}

void streams_serve(Streams *streams, Watch *watch)
{
    streams->watch = watch;
    slirp_pollfds_poll(streams->slirp, false, events_from_watch, streams);
}
