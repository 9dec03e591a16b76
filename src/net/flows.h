/* flows.h - the guest's admitted connections, in a table of fixed size. */
#pragma once

#include "base/fd.h"
#include "egress/link.h"
#include "net/compose.h"

typedef enum {
    FLOW_FREE,
    FLOW_HELD, /* the broker has been asked for a stream */
    FLOW_OPEN,
    FLOW_ENDED, /* carries nothing more, but the broker's answer or libslirp's close is to come */
} FlowState;

typedef struct {
    EgressProtocol protocol;
    uint16_t guest_port;
    Endpoint remote;
} FlowKey;

typedef struct Flow {
    FlowState state;
    FlowKey key;
    uint32_t id;
    int fd;                            /* -1 until the broker answers */
    uint8_t quote[COMPOSE_QUOTE_SIZE]; /* of the first packet, for an ICMP error */
    struct Flow *next;                 /* in its bucket, or among the free */

    /* TCP. */
    uint32_t first_sequence;
    uint16_t segment_size;
    uint32_t sent, received; /* the next sequence numbers to and from the guest */
    bool awaits_handshake, guest_finished, remote_finished, finish_acknowledged;

    /* UDP. */
    GSList *waiting; /* GBytes, sent while held */
    Deadline expires;
    int watch_index;
} Flow;

/* Ready when zeroed. Slots are touched only as they are needed. */
typedef struct {
    Flow slots[LINK_MAX_FLOWS];
    size_t touched, count;
    Flow *buckets[LINK_MAX_FLOWS];
    Flow *free;
    uint32_t generation;
} Flows;

/* For a TCP or UDP packet from the guest. */
FlowKey flow_key(const Packet *packet);
Endpoint flow_guest(const Flow *flow);

/* The new flow is held. NULL if the table is full. */
Flow *flows_add(Flows *flows, const Packet *first);
/* Leaves the descriptor to the caller. */
void flows_remove(Flows *flows, Flow *flow);
Flow *flows_find(const Flows *flows, FlowKey key);
Flow *flows_find_id(Flows *flows, uint32_t id);
/* The flow after `previous` (NULL for the first), which may have been removed meanwhile. */
Flow *flows_next(Flows *flows, const Flow *previous);
