#include "egress/address.h"

#include <arpa/inet.h>
#include <glib.h>

#define STAND_IN_BLOCK EGRESS_ADDRESS(198, 18, 0, 0)

typedef struct {
    uint32_t address;
    unsigned prefix;
    AddressClass class;
} Block;

/* RFC 6890. The first match wins, so narrow blocks come before those that hold them. */
static const Block blocks[] = {
    { EGRESS_NETWORK, 24, ADDRESS_SANDBOX },
    { STAND_IN_BLOCK, 16, ADDRESS_STAND_IN },
    { EGRESS_ADDRESS(100, 100, 100, 200), 32, ADDRESS_LINK_LOCAL }, /* Alibaba Cloud's metadata */
    { EGRESS_ADDRESS(168, 63, 129, 16), 32, ADDRESS_LINK_LOCAL },   /* Azure's WireServer */
    { EGRESS_ADDRESS(192, 0, 0, 0), 24, ADDRESS_LINK_LOCAL },       /* holds Oracle Cloud's */
    { EGRESS_ADDRESS(169, 254, 0, 0), 16, ADDRESS_LINK_LOCAL },
    { EGRESS_ADDRESS(0, 0, 0, 0), 8, ADDRESS_UNUSABLE },
    { EGRESS_ADDRESS(224, 0, 0, 0), 3, ADDRESS_UNUSABLE },
    { EGRESS_ADDRESS(127, 0, 0, 0), 8, ADDRESS_LOOPBACK },
    { EGRESS_ADDRESS(10, 0, 0, 0), 8, ADDRESS_PRIVATE },
    { EGRESS_ADDRESS(100, 64, 0, 0), 10, ADDRESS_PRIVATE },
    { EGRESS_ADDRESS(172, 16, 0, 0), 12, ADDRESS_PRIVATE },
    { EGRESS_ADDRESS(192, 168, 0, 0), 16, ADDRESS_PRIVATE },
    { EGRESS_ADDRESS(198, 19, 0, 0), 16, ADDRESS_PRIVATE },
};

uint32_t egress_prefix_mask(unsigned prefix)
{
    return prefix ? UINT32_MAX << (32 - prefix) : 0;
}

static const Block *find_block(uint32_t address)
{
    for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
        if ((address & egress_prefix_mask(blocks[i].prefix)) == blocks[i].address)
            return &blocks[i];
    return NULL;
}

AddressClass egress_address_class(uint32_t address)
{
    const Block *block = find_block(address);
    return block ? block->class : ADDRESS_PUBLIC;
}

bool egress_range_is_special(uint32_t address, unsigned prefix)
{
    const Block *block = find_block(address);
    return block && prefix >= block->prefix;
}

uint32_t egress_stand_in(const char *name)
{
    /* The last byte avoids 0 and 255, which some clients take for a network or a broadcast. */
    uint32_t slot = g_str_hash(name) % (256 * 254);
    return STAND_IN_BLOCK | (slot / 254) << 8 | (slot % 254 + 1);
}

bool egress_address_parse(const char *text, uint32_t *ret)
{
    struct in_addr parsed;
    if (inet_pton(AF_INET, text, &parsed) != 1)
        return false;
    *ret = ntohl(parsed.s_addr);
    return true;
}

char *egress_address_format(uint32_t address, char text[static EGRESS_ADDRESS_SIZE])
{
    struct in_addr binary = { htonl(address) };
    inet_ntop(AF_INET, &binary, text, EGRESS_ADDRESS_SIZE);
    return text;
}
