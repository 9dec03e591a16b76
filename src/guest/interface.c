#include "guest/interface.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "channel/wire/addresses.h"
#include "guest/problem.h"
#include "guest/system.h"

#define INTERFACE "eth0"
#define CONNECTED_STATES (~(1U << TCP_LISTEN | 1U << TCP_TIME_WAIT | 1U << TCP_CLOSE))

static int diagnostics = -1;

static struct sockaddr address_of(uint32_t address)
{
    struct sockaddr_in specific = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(address) };
    struct sockaddr generic;
    memcpy(&generic, &specific, sizeof generic);
    return generic;
}

static bool configure_ethernet(int fd)
{
    struct ifreq mtu = { .ifr_name = INTERFACE, .ifr_mtu = ADDRESS_MTU };
    struct ifreq address = { .ifr_name = INTERFACE, .ifr_addr = address_of(ADDRESS_GUEST) };
    struct ifreq mask = { .ifr_name = INTERFACE, .ifr_netmask = address_of(ADDRESS_NETMASK) };
    struct ifreq up = { .ifr_name = INTERFACE, .ifr_flags = IFF_UP };
    struct rtentry route = { .rt_dst = address_of(0),
                             .rt_genmask = address_of(0),
                             .rt_gateway = address_of(ADDRESS_GATEWAY),
                             .rt_flags = RTF_UP | RTF_GATEWAY };
    if (ioctl(fd, SIOCSIFMTU, &mtu) < 0 || ioctl(fd, SIOCSIFADDR, &address) < 0 ||
        ioctl(fd, SIOCSIFNETMASK, &mask) < 0 || ioctl(fd, SIOCSIFFLAGS, &up) < 0 ||
        ioctl(fd, SIOCADDRT, &route) < 0)
        return false;

    const uint8_t host_mac[] = ADDRESS_HOST_MAC;
    for (uint32_t neighbour = ADDRESS_GATEWAY; neighbour <= ADDRESS_BROKER; neighbour++) {
        struct arpreq entry = { .arp_pa = address_of(neighbour),
                                .arp_ha.sa_family = ARPHRD_ETHER,
                                .arp_flags = ATF_PERM | ATF_COM,
                                .arp_dev = INTERFACE };
        memcpy(entry.arp_ha.sa_data, host_mac, sizeof host_mac);
        if (ioctl(fd, SIOCSARP, &entry) < 0)
            return false;
    }
    return true;
}

bool interface_configure(void)
{
    /* These are comforts, and a kernel may lack any of them. */
    system_write("/proc/sys/net/ipv6/conf/" INTERFACE "/disable_ipv6", "1");
    system_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    system_write("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");

    diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    auto_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    return (diagnostics >= 0 && ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 &&
            configure_ethernet(fd)) ||
           problem_errno("configuring the network");
}

static bool ask_kernel(uint16_t type, uint16_t flags, uint8_t family, struct inet_diag_sockid id)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } message = {
        { .nlmsg_len = sizeof message, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags },
        { .sdiag_family = family,
          .sdiag_protocol = IPPROTO_TCP,
          .idiag_states = CONNECTED_STATES,
          .id = id },
    };
    return send(diagnostics, &message, sizeof message, 0) == sizeof message;
}

static bool leads_outside(const struct inet_diag_msg *connection)
{
    const uint32_t *remote = connection->id.idiag_dst;
    if (memcmp(remote, connection->id.idiag_src, sizeof connection->id.idiag_src) == 0)
        return false;
    if (connection->idiag_family == AF_INET)
        return ntohl(remote[0]) >> 24 != IN_LOOPBACKNET;
    /* The outside has no IPv6, but an IPv6 socket can hold a mapped address. */
    return remote[0] == 0 && remote[1] == 0 && remote[2] == htonl(0xffff) &&
           ntohl(remote[3]) >> 24 != IN_LOOPBACKNET;
}

static bool list_outside_connections(uint8_t family, ByteQueue *ret_ids)
{
    static uint8_t buffer[32768];
    if (!ask_kernel(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, family, (struct inet_diag_sockid){ 0 }))
        return false;
    for (;;) {
        ssize_t size = recv(diagnostics, buffer, sizeof buffer, 0);
        if (size <= 0)
            return false;
        Reader rest = reader_of(buffer, (size_t)size), body;
        struct nlmsghdr header;
        struct inet_diag_msg connection;
        while (reader_copy(&rest, &header, sizeof header)) {
            if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return header.nlmsg_type == NLMSG_DONE;
            if (!reader_take(&rest, NLMSG_ALIGN(header.nlmsg_len) - sizeof header, &body) ||
                !reader_copy(&body, &connection, sizeof connection))
                return false;
            if (leads_outside(&connection))
                byte_queue_add(ret_ids, &connection.id, sizeof connection.id);
        }
    }
}

static bool reset_family(uint8_t family)
{
    ByteQueue ids = { 0 };
    struct inet_diag_sockid id;
    uint8_t answer[256]; /* only says whether the connection was still there */
    bool ok = list_outside_connections(family, &ids);
    while (ok && byte_queue_take(&ids, &id, sizeof id))
        ok = ask_kernel(SOCK_DESTROY, NLM_F_ACK, family, id) &&
             recv(diagnostics, answer, sizeof answer, 0) > 0;
    byte_queue_clear(&ids);
    return ok;
}

bool interface_reset_connections(void)
{
    return (reset_family(AF_INET) && reset_family(AF_INET6)) ||
           problem_errno("resetting connections");
}
