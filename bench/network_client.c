/* network_client PORT up|down SIZE MTU [AUDIT-FOLDER] - a TCP client made of frames, which stands
 * in for a guest. It moves SIZE bytes to or from the host's loopback, and prints bytes a second.
 *
 * With a folder, it starts kosa8-net and kosa8-broker as the daemon does. Without, its standard
 * input is the cable to some other network. Nothing is lost there, so it never retransmits. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "egress/address.h"
#include "net/cable.h"
#include "sandbox/network.h"

#define PATIENCE_MS 10000
#define WINDOW_AT (IP_HEADER_SIZE + 14)

typedef struct {
    int fd;
    Cable *cable;
    Endpoint server;
    uint32_t sent, acknowledged, received;
    uint16_t window, segment_size;
    uint64_t downloaded;
    bool connected;
} Client;

static void send_segment(Client *client, uint8_t flags, size_t size)
{
    static const uint8_t payload[NET_MTU];
    cable_send_tcp(client->cable, &(Segment){ { EGRESS_GUEST, 40000 },
                                              client->server,
                                              client->sent,
                                              client->received,
                                              flags,
                                              flags & SEGMENT_SYN ? client->segment_size : 0,
                                              reader_of(payload, size) });
    client->sent += (uint32_t)size + !!(flags & SEGMENT_SYN);
}

static void take_segment(Client *client, const Packet *segment)
{
    if (segment->flags & SEGMENT_RST)
        g_error("the connection was reset");
    if (segment->flags & SEGMENT_SYN) {
        client->segment_size = MIN(client->segment_size, packet_segment_size(segment));
        client->received = segment->sequence;
        client->connected = true;
    }
    Reader header = segment->datagram;
    if (segment->sequence != client->received || !reader_skip(&header, WINDOW_AT) ||
        !reader_be16(&header, &client->window))
        return;
    client->acknowledged = segment->acknowledged;
    client->received = packet_sequence_end(segment);
    client->downloaded += segment->payload.left;
}

static void exchange(Client *client)
{
    while (cable_flush(client->cable) && cable_has_backlog(client->cable))
        if (!fd_wait(client->fd, POLLOUT, deadline_in(PATIENCE_MS)))
            g_error("the network takes no more");
    if (!fd_wait(client->fd, POLLIN, deadline_in(PATIENCE_MS)) || !cable_receive(client->cable))
        g_error("the network is silent");
    uint32_t before = client->received;
    Packet packet;
    for (Reader frame; cable_next_frame(client->cable, &frame);)
        if (packet_parse(frame, &packet) && packet.kind == PACKET_TCP)
            take_segment(client, &packet);
    if (client->received != before)
        send_segment(client, SEGMENT_ACK, 0);
}

static void upload(Client *client, uint64_t size)
{
    while (size || client->acknowledged != client->sent) {
        uint32_t in_flight = client->sent - client->acknowledged;
        uint32_t room = client->window > in_flight ? client->window - in_flight : 0;
        uint64_t next = MIN(MIN(size, client->segment_size), room);
        if (next == 0) {
            exchange(client);
            continue;
        }
        send_segment(client, SEGMENT_ACK, next);
        size -= next;
    }
}

/* The helpers end with this process. */
static int start_guard(const char *audit_folder, uint16_t port)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) requested = json_pack("{s[o]}", "allow", json_sprintf("host:%u", port));
    g_autoptr(json_t) settings = network_settle(requested, &error);
    AuditLog *audit = settings ? audit_log_open(audit_folder, &error) : NULL;
    Network *network = audit ? network_new(settings, "bench", audit, &error) : NULL;
    int fd = -1;
    NetworkLink *link = network ? network_link_start(&fd, &error) : NULL;
    if (!link || !network_attach(network, link, &error))
        g_error("%s", error->message);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    uint16_t port = (uint16_t)strtoul(argv[1], NULL, 10);
    uint64_t size = strtoull(argv[3], NULL, 10);
    Client client = { .fd = argc > 5 ? start_guard(argv[5], port) : 0,
                      .server = { EGRESS_HOST, port },
                      .segment_size = (uint16_t)(strtoul(argv[4], NULL, 10) - IP_HEADER_SIZE -
                                                 TCP_HEADER_SIZE) };
    if (!fd_set_nonblocking(client.fd))
        return 1;
    client.cable = cable_new(client.fd);
    Writer announcement = cable_reserve(client.cable);
    compose_arp(&announcement, ARP_REQUEST, EGRESS_GUEST, EGRESS_GUEST);
    cable_commit(client.cable, &announcement);
    send_segment(&client, SEGMENT_SYN, 0);
    while (!client.connected)
        exchange(&client);

    int64_t start = g_get_monotonic_time();
    if (g_str_equal(argv[2], "up"))
        upload(&client, size);
    else
        while (client.downloaded < size)
            exchange(&client);
    printf("%.0f\n", (double)size * G_USEC_PER_SEC / (double)(g_get_monotonic_time() - start));
    return 0;
}
