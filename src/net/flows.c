#include "net/flows.h"

FlowKey flow_key(const Packet *packet)
{
    return (FlowKey){ packet->kind == PACKET_TCP ? EGRESS_TCP : EGRESS_UDP, packet->from.port,
                      packet->to };
}

Endpoint flow_guest(const Flow *flow)
{
    return (Endpoint){ EGRESS_GUEST, flow->key.guest_port };
}

/* A guest that makes its keys collide slows only its own network. */
static size_t bucket_of(FlowKey key)
{
    uint32_t mixed = key.remote.address ^ (uint32_t)key.remote.port << 16 ^ key.guest_port;
    return (mixed * 2654435761U >> 16) % LINK_MAX_FLOWS;
}

Flow *flows_add(Flows *flows, const Packet *first)
{
    Flow *flow = flows->free;
    if (flow)
        flows->free = flow->next;
    else if (flows->touched < LINK_MAX_FLOWS)
        flow = &flows->slots[flows->touched++];
    else
        return NULL;

    FlowKey key = flow_key(first);
    Flow **bucket = &flows->buckets[bucket_of(key)];
    uint32_t id = ++flows->generation * LINK_MAX_FLOWS + (uint32_t)(flow - flows->slots);
    *flow = (Flow){ .state = FLOW_HELD, .key = key, .id = id, .fd = -1, .next = *bucket };
    memcpy(flow->quote, first->datagram.at, MIN(sizeof flow->quote, first->datagram.left));
    *bucket = flow;
    flows->count++;
    return flow;
}

void flows_remove(Flows *flows, Flow *flow)
{
    Flow **place = &flows->buckets[bucket_of(flow->key)];
    while (*place != flow)
        place = &(*place)->next;
    *place = flow->next;
    g_slist_free_full(flow->waiting, (GDestroyNotify)g_bytes_unref);
    *flow = (Flow){ .state = FLOW_FREE, .fd = -1, .next = flows->free };
    flows->free = flow;
    flows->count--;
}

Flow *flows_find(const Flows *flows, FlowKey key)
{
    for (Flow *flow = flows->buckets[bucket_of(key)]; flow; flow = flow->next)
        if (flow->key.guest_port == key.guest_port && flow->key.protocol == key.protocol &&
            flow->key.remote.address == key.remote.address &&
            flow->key.remote.port == key.remote.port)
            return flow;
    return NULL;
}

Flow *flows_find_id(Flows *flows, uint32_t id)
{
    Flow *flow = &flows->slots[id % LINK_MAX_FLOWS];
    return flow->state != FLOW_FREE && flow->id == id ? flow : NULL;
}

Flow *flows_next(Flows *flows, const Flow *previous)
{
    for (size_t i = previous ? (size_t)(previous - flows->slots) + 1 : 0; i < flows->touched; i++)
        if (flows->slots[i].state != FLOW_FREE)
            return &flows->slots[i];
    return NULL;
}
