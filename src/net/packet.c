#include "net/packet.h"

#include <netinet/in.h>

#include "channel/wire/addresses.h"

#define IP_VERSION_4_NO_OPTIONS 0x45
#define IP_FRAGMENT_BITS 0x3fff
#define ICMP_ECHO_REQUEST 8
#define OPTION_END 0
#define OPTION_PADDING 1
#define OPTION_SEGMENT_SIZE 2
#define DEFAULT_SEGMENT_SIZE 536 /* RFC 9293 3.7.1 */

const uint8_t packet_guest_mac[MAC_SIZE] = ADDRESS_GUEST_MAC;
const uint8_t packet_host_mac[MAC_SIZE] = ADDRESS_HOST_MAC;

static bool parse_arp(Reader r, Packet *packet)
{
    uint16_t hardware, protocol, sizes, operation;
    packet->kind = PACKET_ARP_REQUEST;
    return reader_be16(&r, &hardware) && hardware == 1 && reader_be16(&r, &protocol) &&
           protocol == ETHERNET_IP && reader_be16(&r, &sizes) && sizes == (MAC_SIZE << 8 | 4) &&
           reader_be16(&r, &operation) && operation == ARP_REQUEST && reader_skip(&r, MAC_SIZE) &&
           reader_be32(&r, &packet->from.address) && reader_skip(&r, MAC_SIZE) &&
           reader_be32(&r, &packet->to.address);
}

static bool parse_tcp(Reader r, Packet *packet)
{
    uint8_t offset;
    if (!reader_be16(&r, &packet->from.port) || !reader_be16(&r, &packet->to.port) ||
        !reader_be32(&r, &packet->sequence) || !reader_be32(&r, &packet->acknowledged) ||
        !reader_u8(&r, &offset) || !reader_u8(&r, &packet->flags) || !reader_skip(&r, 6))
        return false;
    size_t header_size = (size_t)(offset >> 4) * 4;
    if (header_size < TCP_HEADER_SIZE ||
        !reader_take(&r, header_size - TCP_HEADER_SIZE, &packet->options))
        return false;
    packet->kind = PACKET_TCP;
    packet->payload = r;
    return true;
}

static bool parse_udp(Reader r, Packet *packet)
{
    uint16_t length;
    packet->kind = PACKET_UDP;
    return reader_be16(&r, &packet->from.port) && reader_be16(&r, &packet->to.port) &&
           reader_be16(&r, &length) && length >= UDP_HEADER_SIZE && reader_skip(&r, 2) &&
           reader_take(&r, length - UDP_HEADER_SIZE, &packet->payload);
}

static inline bool parse_ip_header(Reader r, Packet *packet, Reader *ret_body)
{
    Reader whole = r;
    uint8_t version;
    uint16_t length, fragment;
    if (!reader_u8(&r, &version) || version != IP_VERSION_4_NO_OPTIONS || !reader_skip(&r, 1) ||
        !reader_be16(&r, &length) || length < IP_HEADER_SIZE || !reader_skip(&r, 2) ||
        !reader_be16(&r, &fragment) || (fragment & IP_FRAGMENT_BITS) || !reader_skip(&r, 1) ||
        !reader_u8(&r, &packet->protocol) || !reader_skip(&r, 2) ||
        !reader_be32(&r, &packet->from.address) || !reader_be32(&r, &packet->to.address) ||
        !reader_take(&r, length - IP_HEADER_SIZE, ret_body) ||
        !reader_take(&whole, length, &packet->datagram))
        return false;
    packet->frame.left -= whole.left;
    return true;
}

static bool parse_ip(Reader r, Packet *packet)
{
    Reader body;
    if (!parse_ip_header(r, packet, &body))
        return false;
    uint8_t protocol = packet->protocol, icmp_type = 0;
    if (protocol == IPPROTO_TCP)
        return parse_tcp(body, packet);
    if (protocol == IPPROTO_UDP)
        return parse_udp(body, packet);
    packet->kind = protocol == IPPROTO_ICMP ? PACKET_ECHO : PACKET_OTHER_IP;
    return protocol != IPPROTO_ICMP ||
           (reader_u8(&body, &icmp_type) && icmp_type == ICMP_ECHO_REQUEST);
}

static inline bool parse_ethernet(Reader *frame, Packet *packet, uint16_t *ret_type)
{
    packet->frame = *frame;
    packet->from.port = packet->to.port = 0;
    return frame->left <= FRAME_MAX_SIZE && reader_copy(frame, packet->to_mac, MAC_SIZE) &&
           reader_copy(frame, packet->from_mac, MAC_SIZE) && reader_be16(frame, ret_type);
}

bool packet_parse(Reader frame, Packet *ret)
{
    uint16_t type;
    if (!parse_ethernet(&frame, ret, &type))
        return false;
    return type == ETHERNET_IP ? parse_ip(frame, ret)
                               : type == ETHERNET_ARP && parse_arp(frame, ret);
}

bool packet_parse_for_member(Reader frame, Packet *ret)
{
    uint16_t type;
    Reader body;
    return parse_ethernet(&frame, ret, &type) && type == ETHERNET_IP &&
           parse_ip_header(frame, ret, &body);
}

uint32_t packet_sequence_end(const Packet *segment)
{
    return segment->sequence + (uint32_t)segment->payload.left + !!(segment->flags & SEGMENT_SYN) +
           !!(segment->flags & SEGMENT_FIN);
}

uint16_t packet_segment_size(const Packet *syn)
{
    Reader options = syn->options, value;
    uint8_t kind, length;
    uint16_t size;
    while (reader_u8(&options, &kind) && kind != OPTION_END) {
        if (kind == OPTION_PADDING)
            continue;
        if (!reader_u8(&options, &length) || length < 2 ||
            !reader_take(&options, length - 2U, &value))
            break;
        if (kind == OPTION_SEGMENT_SIZE && reader_be16(&value, &size) &&
            size >= DEFAULT_SEGMENT_SIZE)
            return size;
    }
    return DEFAULT_SEGMENT_SIZE;
}
