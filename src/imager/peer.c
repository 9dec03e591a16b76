#include "imager/peer.h"

#include <glib.h>
#include <netinet/in.h>

#include "egress/address.h"

static PeerClass class_of_ipv4(uint32_t address)
{
    switch (egress_address_class(address)) {
    case ADDRESS_LOOPBACK:
        return PEER_THIS_HOST;
    case ADDRESS_LINK_LOCAL:
    case ADDRESS_UNUSABLE:
        return PEER_FORBIDDEN;
    default:
        return PEER_ELSEWHERE;
    }
}

PeerClass peer_class(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return class_of_ipv4(ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr));
    if (address->sa_family != AF_INET6)
        return PEER_FORBIDDEN;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(six))
        return class_of_ipv4(ntohl(six->s6_addr32[3]));
    if (IN6_IS_ADDR_LOOPBACK(six))
        return PEER_THIS_HOST;
    bool metadata = ntohl(six->s6_addr32[0]) == 0xfd000ec2; /* of Amazon's EC2 */
    return metadata || IN6_IS_ADDR_LINKLOCAL(six) || IN6_IS_ADDR_UNSPECIFIED(six) ||
                   IN6_IS_ADDR_MULTICAST(six)
               ? PEER_FORBIDDEN
               : PEER_ELSEWHERE;
}

bool peer_may_lack_tls(const char *registry, const char *listed)
{
    g_autofree char *host = g_strndup(registry, strcspn(registry, ":"));
    g_auto(GStrv) names = g_strsplit_set(listed ? listed : "", ", ", -1);
    uint32_t address;
    return g_str_equal(host, "localhost") ||
           (egress_address_parse(host, &address) && class_of_ipv4(address) == PEER_THIS_HOST) ||
           g_strv_contains((const char *const *)names, registry);
}
