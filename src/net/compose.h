/* compose.h - writes whole Ethernet frames. One from the guest's address gets the guest's MAC. */
#pragma once

#include "base/writer.h"
#include "net/packet.h"

/* Holds any frame written here, but for its payload. */
#define COMPOSE_OVERHEAD 96
/* RFC 792: an error quotes the IP header and eight more bytes. */
#define COMPOSE_QUOTE_SIZE (IP_HEADER_SIZE + 8)

typedef struct {
    Endpoint from, to;
    uint32_t sequence, acknowledged;
    uint8_t flags;
    uint16_t segment_size; /* to offer, or 0 */
    Reader payload;
} Segment;

typedef enum {
    UNREACHABLE_HOST = 1,
    UNREACHABLE_PORT = 3,
    UNREACHABLE_PROHIBITED = 13,
} Unreachable;

void compose_arp(Writer *w, uint16_t operation, uint32_t from, uint32_t to);
void compose_tcp(Writer *w, const Segment *segment);
void compose_udp(Writer *w, Endpoint from, Endpoint to, Reader payload);
/* From the gateway to the guest, about the IP datagram that `datagram` begins. */
void compose_unreachable(Writer *w, Unreachable code, Reader datagram);
/* From another member of a network to the guest. `body` is what follows the IP header. False for
 * all but TCP, UDP, ping, and word that the member's own port is closed. */
MUST_USE bool compose_from_member(Writer *w, uint32_t from, uint8_t protocol, Reader body);

/* The reset that answers a segment of no connection (RFC 9293 3.10.7.1). */
Segment compose_reset_for(const Packet *segment);
