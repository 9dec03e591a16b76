#include "net/compose.h"

#include <netinet/in.h>

#include "egress/address.h"

#define IP_CHECKSUM_OFFSET 10
#define TCP_CHECKSUM_OFFSET 16
#define UDP_CHECKSUM_OFFSET 6
#define ICMP_CHECKSUM_OFFSET 2
#define ICMP_HEADER_SIZE 8
#define ICMP_ECHO_REPLY 0
#define ICMP_UNREACHABLE 3
#define ICMP_ECHO_REQUEST 8

static const uint8_t *mac_of(uint32_t address)
{
    return address == EGRESS_GUEST ? packet_guest_mac : packet_host_mac;
}

static void write_ethernet(Writer *w, uint32_t from, uint16_t type)
{
    writer_bytes(w, from == EGRESS_GUEST ? packet_host_mac : packet_guest_mac, MAC_SIZE);
    writer_bytes(w, mac_of(from), MAC_SIZE);
    writer_number(w, 2, type);
}

/* RFC 1071, over all that was written from `start` on. */
static void fill_checksum(Writer *w, size_t start, size_t offset, uint64_t sum)
{
    if (w->overflowed)
        return;
    Reader covered = reader_of(w->bytes + start, w->size - start);
    for (uint32_t word; reader_copy(&covered, &word, sizeof word);)
        sum += ntohl(word);
    uint32_t last = 0;
    memcpy(&last, covered.at, covered.left);
    sum += ntohl(last);
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    /* Zero would mean "no checksum" to UDP; all ones is the same number. */
    Writer field = writer_into(w->bytes + start + offset, 2);
    writer_number(&field, 2, sum == 0xffff ? sum : ~sum & 0xffff);
}

static void write_ip_header(Writer *w, uint32_t from, uint32_t to, uint8_t protocol,
                            size_t body_size)
{
    size_t start = w->size;
    writer_number(w, 2, 0x4500);
    writer_number(w, 2, IP_HEADER_SIZE + body_size);
    writer_number(w, 4, 0x4000); /* no identification; do not fragment */
    writer_number(w, 1, 64);     /* time to live */
    writer_number(w, 1, protocol);
    writer_number(w, 2, 0);
    writer_number(w, 4, from);
    writer_number(w, 4, to);
    fill_checksum(w, start, IP_CHECKSUM_OFFSET, 0);
}

/* Returns the sum of the pseudo-header. */
static uint64_t write_ip(Writer *w, uint32_t from, uint32_t to, uint8_t protocol, size_t body_size)
{
    write_ethernet(w, from, ETHERNET_IP);
    write_ip_header(w, from, to, protocol, body_size);
    return (uint64_t)from + to + protocol + body_size;
}

void compose_arp(Writer *w, uint16_t operation, uint32_t from, uint32_t to)
{
    write_ethernet(w, from, ETHERNET_ARP);
    writer_number(w, 2, 1);
    writer_number(w, 2, ETHERNET_IP);
    writer_number(w, 2, MAC_SIZE << 8 | 4);
    writer_number(w, 2, operation);
    writer_bytes(w, mac_of(from), MAC_SIZE);
    writer_number(w, 4, from);
    writer_bytes(w, mac_of(to), MAC_SIZE);
    writer_number(w, 4, to);
}

void compose_tcp(Writer *w, const Segment *segment)
{
    size_t header_size = TCP_HEADER_SIZE + (segment->segment_size ? 4 : 0);
    uint64_t sum = write_ip(w, segment->from.address, segment->to.address, IPPROTO_TCP,
                            header_size + segment->payload.left);
    size_t start = w->size;
    writer_number(w, 2, segment->from.port);
    writer_number(w, 2, segment->to.port);
    writer_number(w, 4, segment->sequence);
    writer_number(w, 4, segment->acknowledged);
    writer_number(w, 1, header_size / 4 << 4);
    writer_number(w, 1, segment->flags);
    writer_number(w, 2, segment->flags & SEGMENT_RST ? 0 : UINT16_MAX); /* window */
    writer_number(w, 4, 0); /* checksum and urgent pointer */
    if (segment->segment_size)
        writer_number(w, 4, 0x02040000U | segment->segment_size);
    writer_bytes(w, segment->payload.at, segment->payload.left);
    fill_checksum(w, start, TCP_CHECKSUM_OFFSET, sum);
}

void compose_udp(Writer *w, Endpoint from, Endpoint to, Reader payload)
{
    size_t size = UDP_HEADER_SIZE + payload.left;
    uint64_t sum = write_ip(w, from.address, to.address, IPPROTO_UDP, size);
    size_t start = w->size;
    writer_number(w, 2, from.port);
    writer_number(w, 2, to.port);
    writer_number(w, 2, size);
    writer_number(w, 2, 0);
    writer_bytes(w, payload.at, payload.left);
    fill_checksum(w, start, UDP_CHECKSUM_OFFSET, sum);
}

void compose_unreachable(Writer *w, Unreachable code, Reader datagram)
{
    size_t quoted = datagram.left < COMPOSE_QUOTE_SIZE ? datagram.left : COMPOSE_QUOTE_SIZE;
    write_ip(w, EGRESS_GATEWAY, EGRESS_GUEST, IPPROTO_ICMP, ICMP_HEADER_SIZE + quoted);
    size_t start = w->size;
    writer_number(w, 1, ICMP_UNREACHABLE);
    writer_number(w, 1, code);
    writer_number(w, 6, 0);
    writer_bytes(w, datagram.at, quoted);
    fill_checksum(w, start, ICMP_CHECKSUM_OFFSET, 0);
}

/* The member summed other addresses, so the checksum is made afresh. */
static bool write_resummed(Writer *w, uint32_t from, uint8_t protocol, Reader body, size_t offset)
{
    uint64_t sum = write_ip(w, from, EGRESS_GUEST, protocol, body.left);
    size_t start = w->size;
    Reader before;
    if (!reader_take(&body, offset, &before) || !reader_skip(&body, 2))
        return false;
    writer_bytes(w, before.at, before.left);
    writer_number(w, 2, 0);
    writer_bytes(w, body.at, body.left);
    fill_checksum(w, start, offset, protocol == IPPROTO_ICMP ? 0 : sum);
    return true;
}

/* Only the quoted UDP header is the member's, so it cannot speak of the guest's other flows. */
static bool write_closed_port(Writer *w, uint32_t from, Reader body)
{
    uint8_t bytes[ICMP_HEADER_SIZE + COMPOSE_QUOTE_SIZE];
    Reader quoted;
    if (!reader_skip(&body, ICMP_HEADER_SIZE + IP_HEADER_SIZE) ||
        !reader_take(&body, UDP_HEADER_SIZE, &quoted))
        return false;
    Writer error = writer_into(bytes, sizeof bytes);
    writer_number(&error, 1, ICMP_UNREACHABLE);
    writer_number(&error, 1, UNREACHABLE_PORT);
    writer_number(&error, 6, 0);
    write_ip_header(&error, EGRESS_GUEST, from, IPPROTO_UDP, UDP_HEADER_SIZE);
    writer_bytes(&error, quoted.at, quoted.left);
    return write_resummed(w, from, IPPROTO_ICMP, reader_of(bytes, error.size),
                          ICMP_CHECKSUM_OFFSET);
}

bool compose_from_member(Writer *w, uint32_t from, uint8_t protocol, Reader body)
{
    if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
        return write_resummed(w, from, protocol, body,
                              protocol == IPPROTO_TCP ? TCP_CHECKSUM_OFFSET : UDP_CHECKSUM_OFFSET);
    Reader header = body;
    uint8_t type, code;
    if (protocol != IPPROTO_ICMP || !reader_u8(&header, &type) || !reader_u8(&header, &code))
        return false;
    if (type == ICMP_UNREACHABLE)
        return code == UNREACHABLE_PORT && write_closed_port(w, from, body);
    return (type == ICMP_ECHO_REQUEST || type == ICMP_ECHO_REPLY) &&
           write_resummed(w, from, protocol, body, ICMP_CHECKSUM_OFFSET);
}

Segment compose_reset_for(const Packet *segment)
{
    Segment reset = { .from = segment->to, .to = segment->from, .flags = SEGMENT_RST };
    if (segment->flags & SEGMENT_ACK) {
        reset.sequence = segment->acknowledged;
    } else {
        reset.acknowledged = packet_sequence_end(segment);
        reset.flags |= SEGMENT_ACK;
    }
    return reset;
}
