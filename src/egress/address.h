/* address.h - what kind of place an IPv4 address is. Addresses are in host byte order. */
#pragma once

#include "base/reader.h"
#include "channel/wire/addresses.h"

#define EGRESS_ADDRESS(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define EGRESS_ADDRESS_SIZE 16

/* The sandbox's own network, as the guest sees it. */
#define EGRESS_NETWORK ADDRESS_NETWORK
#define EGRESS_GATEWAY ADDRESS_GATEWAY
#define EGRESS_HOST ADDRESS_HOST /* stands for the host's 127.0.0.1 */
#define EGRESS_BROKER ADDRESS_BROKER
#define EGRESS_GUEST ADDRESS_GUEST
#define EGRESS_BROKER_PORT ADDRESS_BROKER_PORT
#define EGRESS_HOST_NAME ADDRESS_HOST_NAME
#define EGRESS_BROKER_NAME ADDRESS_BROKER_NAME

typedef enum {
    ADDRESS_PUBLIC, /* the documentation ranges too */
    ADDRESS_PRIVATE,
    ADDRESS_LOOPBACK,
    ADDRESS_LINK_LOCAL, /* and the metadata services that live elsewhere */
    ADDRESS_SANDBOX,
    ADDRESS_STAND_IN, /* see egress_stand_in(); never dialled */
    ADDRESS_UNUSABLE, /* "this network", multicast, reserved, broadcast */
} AddressClass;

AddressClass egress_address_class(uint32_t address);
/* Whether the whole of address/prefix lies inside one block that is not public. */
bool egress_range_is_special(uint32_t address, unsigned prefix);
uint32_t egress_prefix_mask(unsigned prefix);

/* An address for a name that the host does not resolve: under fakenet, or behind a proxy.
 * A name always gets the same one, and two names may share one. */
uint32_t egress_stand_in(const char *name);

/* Four decimal numbers, without leading zeros. */
MUST_USE bool egress_address_parse(const char *text, uint32_t *ret);
/* Returns `text`. */
char *egress_address_format(uint32_t address, char text[static EGRESS_ADDRESS_SIZE]);
