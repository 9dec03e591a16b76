#include "net/guard.h"

Guard *guard_new(void)
{
    Guard *guard = g_new0(Guard, 1);
    guard->policy = egress_policy_new("deny", NULL, NULL);
    guard->names = egress_names_new();
    return guard;
}

void guard_free(Guard *guard)
{
    if (!guard)
        return;
    for (Flow *flow = NULL; (flow = flows_next(&guard->flows, flow));)
        flows_remove(&guard->flows, flow);
    egress_policy_free(guard->policy);
    egress_names_free(guard->names);
    g_free(guard);
}

void guard_set_policy(Guard *guard, EgressPolicy *policy)
{
    egress_policy_free(guard->policy);
    guard->policy = policy;
}

EgressVerdict guard_judge_flow(const Guard *guard, FlowKey key)
{
    /* Queries are answered here, whichever resolver the guest believes it is asking. */
    if (key.remote.port == DNS_PORT)
        return (EgressVerdict){ .reason = EGRESS_ALLOWED };
    EgressTarget target = { key.protocol, NULL, key.remote.address, key.remote.port };
    return egress_names_judge(guard->names, guard->policy, &target);
}

static bool is_one_other_host(uint32_t address)
{
    AddressClass class = egress_address_class(address);
    if (class == ADDRESS_SANDBOX)
        return address >= EGRESS_GATEWAY && address <= EGRESS_BROKER;
    return class != ADDRESS_UNUSABLE && class != ADDRESS_LOOPBACK;
}

static GuardAction judge_new_flow(const Guard *guard, Judgement *judgement)
{
    const Packet *packet = &judgement->packet;
    if (!is_one_other_host(packet->to.address) || packet->from.port == 0)
        return GUARD_DROP;
    if (packet->kind == PACKET_UDP && packet->to.port == DNS_PORT)
        return GUARD_ANSWER_DNS;
    judgement->verdict = guard_judge_flow(guard, flow_key(packet));
    if (judgement->verdict.reason == EGRESS_ALLOWED && guard->flows.count == LINK_MAX_FLOWS)
        judgement->verdict.reason = EGRESS_TOO_MANY;
    if (judgement->verdict.reason != EGRESS_ALLOWED)
        return GUARD_DENY;
    return packet->to.port == DNS_PORT ? GUARD_ANSWER_DNS : GUARD_OPEN;
}

static GuardAction judge_tcp(const Guard *guard, Judgement *judgement)
{
    const Packet *packet = &judgement->packet;
    const Flow *flow = judgement->flow;
    uint8_t flags = packet->flags;
    if (flags & SEGMENT_SYN) {
        if (flags & (SEGMENT_ACK | SEGMENT_RST | SEGMENT_FIN))
            return GUARD_DROP;
        if (!flow)
            return judge_new_flow(guard, judgement);
        /* libslirp sees only the SYN that we write for it. */
        bool is_new = flow->state == FLOW_OPEN && packet->sequence != flow->first_sequence;
        return is_new ? GUARD_REPLACE : GUARD_DROP;
    }
    /* Urgent data would leave as bytes outside the stream that the broker inspects. */
    if (flow && flow->state == FLOW_OPEN && !(flags & SEGMENT_URG))
        return GUARD_PASS;
    return (flags & SEGMENT_RST) || !is_one_other_host(packet->to.address) ? GUARD_DROP
                                                                           : GUARD_RESET;
}

GuardAction guard_judge(const Guard *guard, Reader frame, Judgement *ret)
{
    const Packet *packet = &ret->packet;
    ret->flow = NULL;
    if (!packet_parse(frame, &ret->packet) || packet->from.address != EGRESS_GUEST ||
        memcmp(packet->from_mac, packet_guest_mac, MAC_SIZE) != 0)
        return GUARD_DROP;
    if (packet->kind == PACKET_ARP_REQUEST) {
        uint32_t wanted = packet->to.address;
        return wanted >= EGRESS_GATEWAY && wanted <= EGRESS_BROKER ? GUARD_ANSWER_ARP : GUARD_DROP;
    }
    if (memcmp(packet->to_mac, packet_host_mac, MAC_SIZE) != 0)
        return GUARD_DROP;
    if (packet->kind != PACKET_TCP && packet->kind != PACKET_UDP) {
        ret->verdict = (EgressVerdict){ .reason = EGRESS_UNSUPPORTED };
        return is_one_other_host(packet->to.address) ? GUARD_DENY : GUARD_DROP;
    }

    ret->flow = flows_find(&guard->flows, flow_key(packet));
    if (packet->kind == PACKET_TCP)
        return judge_tcp(guard, ret);
    if (!ret->flow)
        return judge_new_flow(guard, ret);
    return ret->flow->state == FLOW_ENDED ? GUARD_DROP : GUARD_PASS;
}
