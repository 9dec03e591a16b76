#include "net/router.h"

#include <errno.h>

#include "net/datagrams.h"
#include "net/resolver.h"
#include "net/streams.h"

struct Router {
    int frames_fd, link_fd;
    Guard *guard;
    Cable *cable;
    Uplink *uplink;
    Lan *lan;
    Resolver *resolver;
    Streams *streams;
    Watch watch;
    uint8_t message[LINK_MAX_SIZE];
};

Router *router_new(int frames_fd, int link_fd, int lan_fd)
{
    Router *router = g_new0(Router, 1);
    router->frames_fd = frames_fd;
    router->link_fd = link_fd;
    router->guard = guard_new();
    router->cable = cable_new(frames_fd);
    router->uplink = uplink_new(link_fd);
    router->lan = lan_new(lan_fd, router->cable);
    router->resolver = resolver_new(router->guard, router->lan, router->cable, router->uplink);
    router->streams = streams_new(&router->guard->flows, router->cable);
    return router;
}

void router_free(Router *router)
{
    streams_free(router->streams);
    for (Flow *flow = NULL; (flow = flows_next(&router->guard->flows, flow));)
        if (flow->key.protocol == EGRESS_UDP)
            datagrams_close(&router->guard->flows, flow);
    resolver_free(router->resolver);
    lan_free(router->lan);
    uplink_free(router->uplink);
    cable_free(router->cable);
    guard_free(router->guard);
    g_free(router);
}

/* Tells the guest that a flow which never opened, or a UDP flow, has failed. */
static void refuse_flow(Router *router, const Flow *flow, LinkStatus status)
{
    if (flow->key.protocol == EGRESS_TCP && status != LINK_FAILED)
        cable_send_tcp(router->cable, &(Segment){ .from = flow->key.remote,
                                                  .to = flow_guest(flow),
                                                  .acknowledged = flow->received,
                                                  .flags = SEGMENT_RST | SEGMENT_ACK });
    else
        cable_send_unreachable(router->cable,
                               status == LINK_FAILED ? UNREACHABLE_HOST : UNREACHABLE_PORT,
                               reader_of(flow->quote, sizeof flow->quote));
}

static void reset_flow(Router *router, Flow *flow)
{
    if (flow->state == FLOW_ENDED)
        return;
    if (flow->state == FLOW_OPEN && flow->key.protocol == EGRESS_TCP) {
        streams_reset(router->streams, flow);
        return;
    }
    refuse_flow(router, flow, LINK_REFUSED);
    if (flow->state == FLOW_OPEN)
        datagrams_close(&router->guard->flows, flow);
    else
        flow->state = FLOW_ENDED;
}

/* Takes `fd`, which is -1 if there is no stream to be had. */
static void settle_flow(Router *router, Flow *flow, LinkStatus status, int fd)
{
    if (flow->state != FLOW_HELD || status != LINK_OK || fd < 0) {
        if (flow->state == FLOW_HELD)
            refuse_flow(router, flow, status);
        fd_close(&fd);
        flows_remove(&router->guard->flows, flow);
    } else if (flow->key.protocol == EGRESS_TCP) {
        streams_open(router->streams, flow, fd);
    } else {
        datagrams_open(flow, fd);
    }
}

/* The guard has made sure that there is room. */
static Flow *hold_flow(Router *router, const Packet *packet)
{
    Flow *flow = flows_add(&router->guard->flows, packet);
    if (packet->kind == PACKET_UDP) {
        datagrams_pass(flow, packet->payload);
        return flow;
    }
    flow->first_sequence = packet->sequence;
    flow->received = packet->sequence + 1;
    flow->segment_size = packet_segment_size(packet);
    return flow;
}

static void ask_for_stream(Router *router, const Flow *flow)
{
    uplink_request(router->uplink, &(LinkMessage){ .type = LINK_OPEN,
                                                   .id = flow->id,
                                                   .protocol = flow->key.protocol,
                                                   .address = flow->key.remote.address,
                                                   .port = flow->key.remote.port });
}

static void answer_with_reset(Router *router, const Packet *segment)
{
    Segment reset = compose_reset_for(segment);
    cable_send_tcp(router->cable, &reset);
}

static void deny(Router *router, const Packet *packet, const EgressVerdict *verdict)
{
    EgressTarget target = { EGRESS_IP, verdict->name, packet->to.address, packet->to.port };
    if (packet->kind == PACKET_TCP) {
        target.protocol = EGRESS_TCP;
        answer_with_reset(router, packet);
    } else if (packet->kind == PACKET_UDP) {
        target.protocol = EGRESS_UDP;
        cable_send_unreachable(router->cable, UNREACHABLE_PORT, packet->datagram);
    } else {
        cable_send_unreachable(router->cable, UNREACHABLE_PROHIBITED, packet->datagram);
    }
    uplink_report(router->uplink, &target, verdict->reason);
}

static void answer_arp(Router *router, const Packet *request)
{
    Writer frame = cable_reserve(router->cable);
    compose_arp(&frame, ARP_REPLY, request->to.address, EGRESS_GUEST);
    cable_commit(router->cable, &frame);
}

static void take_frame(Router *router, Reader frame)
{
    Judgement judgement;
    const Packet *packet = &judgement.packet;
    GuardAction action = guard_judge(router->guard, frame, &judgement);
    if (action == GUARD_REPLACE) {
        streams_abandon(router->streams, judgement.flow);
        action = guard_judge(router->guard, frame, &judgement);
    }

    switch (action) {
    case GUARD_PASS:
        if (packet->kind == PACKET_TCP)
            streams_pass(router->streams, judgement.flow, packet);
        else
            datagrams_pass(judgement.flow, packet->payload);
        break;
    case GUARD_OPEN:
        ask_for_stream(router, hold_flow(router, packet));
        break;
    case GUARD_ANSWER_DNS:
        if (packet->kind == PACKET_UDP)
            resolver_take_datagram(router->resolver, packet);
        else
            settle_flow(router, hold_flow(router, packet), LINK_OK,
                        resolver_open_stream(router->resolver));
        break;
    case GUARD_ANSWER_ARP:
        answer_arp(router, packet);
        break;
    case GUARD_RESET:
        answer_with_reset(router, packet);
        if (judgement.flow && judgement.flow->state == FLOW_OPEN)
            streams_abandon(router->streams, judgement.flow);
        break;
    case GUARD_DENY:
        deny(router, packet, &judgement.verdict);
        break;
    case GUARD_REPLACE:
    case GUARD_DROP:
        break;
    }
}

static bool change_policy(Router *router, Reader text)
{
    EgressPolicy *policy = egress_policy_parse(text, NULL);
    if (!policy)
        return false;
    guard_set_policy(router->guard, policy);
    for (Flow *flow = NULL; (flow = flows_next(&router->guard->flows, flow));)
        if (guard_judge_flow(router->guard, flow->key).reason != EGRESS_ALLOWED)
            reset_flow(router, flow);
    return true;
}

static bool take_message(Router *router, const LinkMessage *message, int *passed)
{
    Flow *flow = flows_find_id(&router->guard->flows, message->id);
    switch (message->type) {
    case LINK_POLICY:
        return change_policy(router, message->policy);
    case LINK_RESOLVED:
        resolver_take_answer(router->resolver, message);
        return true;
    case LINK_OPENED:
        if (flow && flow->fd < 0)
            settle_flow(router, flow, message->status, fd_steal(passed));
        return true;
    case LINK_RESET:
        if (flow)
            reset_flow(router, flow);
        return true;
    case LINK_CAPTURE:
        capture_start(cable_capture(router->cable), fd_steal(passed), message->count);
        return true;
    default:
        return false;
    }
}

static bool take_messages(Router *router)
{
    for (;;) {
        LinkMessage message;
        auto_fd passed = -1;
        if (!link_receive(router->link_fd, router->message, sizeof router->message, &message,
                          &passed))
            return errno == EAGAIN;
        if (!take_message(router, &message, &passed))
            return false;
    }
}

bool router_turn(Router *router)
{
    Watch *watch = &router->watch;
    Flows *flows = &router->guard->flows;
    watch->count = 0;
    watch->deadline = DEADLINE_NEVER;
    /* A denial's report leaves before the guest hears of it. */
    if (!uplink_flush(router->uplink, watch) || !cable_flush(router->cable))
        return false;

    /* While QEMU is paused or behind, take on nothing that would make more frames. */
    bool flowing = !cable_has_backlog(router->cable);
    int frames = watch_fd(watch, router->frames_fd, flowing ? POLLIN : POLLOUT);
    if (flowing) {
        datagrams_watch(flows, watch);
        resolver_watch(router->resolver, watch);
        streams_watch(router->streams, watch);
    }
    lan_watch(router->lan, watch, flowing);
    /* Last, so that whatever the broker said before an event above is seen in the same turn. */
    int link = watch_fd(watch, router->link_fd,
                        uplink_has_backlog(router->uplink) ? POLLIN | POLLOUT : POLLIN);
    if (poll(watch->fds, watch->count, deadline_left(watch->deadline)) < 0)
        return errno == EINTR;

    if ((watch_events(watch, link) & ~POLLOUT) && !take_messages(router))
        return false;
    lan_serve(router->lan, watch);
    if (!flowing)
        return true;
    streams_serve(router->streams, watch);
    resolver_serve(router->resolver, watch);
    datagrams_serve(flows, router->cable, watch);
    if (!watch_events(watch, frames))
        return true;
    if (!cable_receive(router->cable))
        return false;
    for (Reader frame; cable_next_frame(router->cable, &frame);)
        if (!lan_take_frame(router->lan, frame))
            take_frame(router, frame);
    return true;
}
