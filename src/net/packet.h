/* packet.h - reads the headers of one Ethernet frame. */
#pragma once

#include "base/reader.h"

#define NET_MTU 65520
#define MAC_SIZE 6
#define ETHERNET_HEADER_SIZE 14
#define IP_HEADER_SIZE 20
#define TCP_HEADER_SIZE 20
#define UDP_HEADER_SIZE 8
#define FRAME_MAX_SIZE (ETHERNET_HEADER_SIZE + NET_MTU)

#define ETHERNET_IP 0x0800
#define ETHERNET_ARP 0x0806
#define ARP_REQUEST 1
#define ARP_REPLY 2

enum {
    SEGMENT_FIN = 0x01,
    SEGMENT_SYN = 0x02,
    SEGMENT_RST = 0x04,
    SEGMENT_ACK = 0x10,
    SEGMENT_URG = 0x20,
};

extern const uint8_t packet_guest_mac[MAC_SIZE];
extern const uint8_t packet_host_mac[MAC_SIZE];

typedef enum {
    PACKET_ARP_REQUEST,
    PACKET_TCP,
    PACKET_UDP,
    PACKET_ECHO,
    PACKET_OTHER_IP, /* a protocol that is not carried */
} PacketKind;

typedef struct {
    uint32_t address;
    uint16_t port;
} Endpoint;

typedef struct {
    PacketKind kind;
    Reader frame;    /* without padding */
    Reader datagram; /* from the IP header on */
    Reader payload;
    uint8_t to_mac[MAC_SIZE], from_mac[MAC_SIZE];
    Endpoint from, to;
    uint8_t protocol;
    /* TCP only. */
    uint32_t sequence, acknowledged;
    uint8_t flags;
    Reader options;
} Packet;

/* Refuses what is malformed, and what is never carried: IPv6, VLAN tags, IP options, fragments,
 * ARP replies and ICMP other than an echo request. On failure *ret holds nothing of use. */
MUST_USE bool packet_parse(Reader frame, Packet *ret);
/* Reads no further than the IP header, and so sets no `kind`, `payload` or port. */
MUST_USE bool packet_parse_for_member(Reader frame, Packet *ret);

/* The sequence number that follows this segment. */
uint32_t packet_sequence_end(const Packet *segment);
/* The largest segment that a SYN offers to receive. */
uint16_t packet_segment_size(const Packet *syn);
