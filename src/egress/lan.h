/* lan.h - what the daemon, a network's kosa8-switch and its members' kosa8-net say to each other.
 *
 * Every line is a SOCK_SEQPACKET pair, and every message begins with a four-byte address.
 *
 * A member's line to the switch is its port. On it go the peer's address, an IP protocol's number
 * in one byte, and what follows the IP header. The switch puts the sender's address in the peer's
 * place, and knows that from the descriptor, so not even a subverted kosa8-net can forge it. */
#pragma once

#include "base/reader.h"

/* Network N is 198.19.N.0/24. */
#define LAN_FIRST_SUBNET 0xc6138000u
#define LAN_SUBNET_SIZE 256
#define LAN_MAX_NETWORKS 128
#define LAN_FIRST_HOST 2
#define LAN_LAST_HOST 254
#define LAN_MAX_JOINED 8 /* by one sandbox */
#define LAN_MAX_ALIASES 16

#define LAN_ADDRESS_SIZE 4
#define LAN_MAX_MESSAGE_SIZE 65536
#define LAN_MAX_NAMES_SIZE (1 << 20)

/* The daemon's line to the switch. An address with a descriptor makes that its port, and without
 * one takes its port away. The switch answers with one byte once that is so. */
#define SWITCH_CONTROL_FD 3

/* The daemon's line to kosa8-net, which only listens: the member's own address, a LanNews byte,
 * and a descriptor. It has left the network when its port closes. */
#define NET_LAN_FD 5

typedef enum {
    LAN_PORT = 1,
    LAN_NAMES, /* a file of the running members: each an address, then a name after its length */
} LanNews;

static inline uint32_t lan_subnet_of(uint32_t address)
{
    return address - address % LAN_SUBNET_SIZE;
}
