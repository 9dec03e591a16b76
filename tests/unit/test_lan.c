/* What a subverted member can get through the switch, and into another's guest. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "egress/address.h"
#include "net/compose.h"
#include "sandbox/lan/subnet.h"
#include "switch/fabric.h"

#define ANN (LAN_FIRST_SUBNET + 2)
#define BOB (LAN_FIRST_SUBNET + 3)
#define EVE (LAN_FIRST_SUBNET + 4)

typedef struct {
    int control[2];
    Fabric *fabric;
} Bench;

static void send_to(int fd, uint32_t address, size_t size, int passed)
{
    g_autofree uint8_t *bytes = g_malloc0(size);
    Writer message = writer_into(bytes, size);
    writer_number(&message, LAN_ADDRESS_SIZE, address);
    g_assert_cmpint(fd_send(fd, bytes, size, passed), ==, (ssize_t)size);
}

static void set_port(Bench *bench, uint32_t address, int port)
{
    char answer;
    send_to(bench->control[0], address, LAN_ADDRESS_SIZE, port);
    g_assert_true(fabric_turn(bench->fabric));
    g_assert_cmpint(recv(bench->control[0], &answer, 1, MSG_DONTWAIT), ==, 1);
}

static int plug(Bench *bench, uint32_t address)
{
    int ends[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), ==, 0);
    set_port(bench, address, ends[1]);
    fd_close(&ends[1]);
    return ends[0];
}

static void say(Bench *bench, int port, uint32_t to, size_t size)
{
    send_to(port, to, size, -1);
    g_assert_true(fabric_turn(bench->fabric));
}

/* Who the next message is from, or 0 if there is none. */
static uint32_t heard(int port)
{
    uint8_t bytes[LAN_ADDRESS_SIZE];
    ssize_t size = recv(port, bytes, sizeof bytes, 0);
    Reader message = reader_of(bytes, (size_t)MAX(size, 0));
    uint32_t from;
    return reader_be32(&message, &from) ? from : 0;
}

static void test_switch(void)
{
    Bench bench;
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, bench.control), ==, 0);
    g_autoptr(Fabric) fabric = bench.fabric = fabric_new(bench.control[1]);
    auto_fd ann = plug(&bench, ANN);
    auto_fd bob = plug(&bench, BOB);
    auto_fd eve = plug(&bench, EVE);

    say(&bench, eve, BOB, 100);
    g_assert_cmpuint(heard(bob), ==, EVE);
    say(&bench, eve, BOB + LAN_SUBNET_SIZE, 100);
    say(&bench, eve, LAN_FIRST_SUBNET + 255, 100);
    say(&bench, eve, BOB, LAN_MAX_MESSAGE_SIZE + 1);
    say(&bench, eve, BOB, LAN_ADDRESS_SIZE - 1);
    g_assert_cmpuint(heard(ann) + heard(bob) + heard(eve), ==, 0);

    /* A member that never reads costs a bounded queue, and delays nobody. */
    const size_t flood = 2 * FABRIC_MAX_QUEUED_EACH / LAN_MAX_MESSAGE_SIZE;
    for (size_t i = 0; i < flood; i++)
        say(&bench, ann, EVE, LAN_MAX_MESSAGE_SIZE);
    size_t kept = 0;
    do {
        kept += heard(eve) == ANN;
        say(&bench, ann, BOB, 100);
        g_assert_cmpuint(heard(bob), ==, ANN);
    } while (recv(eve, &(char){ 0 }, 1, MSG_PEEK) > 0);
    g_assert_cmpuint(kept, >=, flood / 2 - 1);
    g_assert_cmpuint(kept, <, flood);

    set_port(&bench, EVE, -1);
    g_assert_cmpint(send(eve, "12345", 5, MSG_NOSIGNAL), ==, -1);
    fd_close(&bench.control[0]);
    g_assert_false(fabric_turn(fabric));
    fd_close(&bench.control[1]);
}

static void test_what_reaches_the_guest(void)
{
    static const struct {
        uint8_t protocol, type, code;
        size_t size;
        bool carried;
    } cases[] = {
        { IPPROTO_ICMP, 8, 0, 8, true },    { IPPROTO_ICMP, 0, 0, 8, true },
        { IPPROTO_ICMP, 3, 3, 36, true },   { IPPROTO_ICMP, 3, 3, 35, false },
        { IPPROTO_ICMP, 3, 4, 36, false },  /* would shrink the path's MTU */
        { IPPROTO_ICMP, 5, 1, 36, false },  /* would redirect */
        { IPPROTO_IPIP, 69, 0, 36, false }, /* would carry other addresses */
        { IPPROTO_UDP, 0, 0, 8, true },     { IPPROTO_TCP, 0, 0, 17, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint8_t body[64], bytes[256];
        memset(body, 0xee, sizeof body);
        body[0] = cases[i].type;
        body[1] = cases[i].code;
        Writer frame = writer_into(bytes, sizeof bytes);
        bool carried =
            compose_from_member(&frame, EVE, cases[i].protocol, reader_of(body, cases[i].size));
        g_assert_cmpint(carried, ==, cases[i].carried);
        if (!carried)
            continue;
        Packet packet;
        g_assert_true(packet_parse_for_member(reader_of(bytes, frame.size), &packet));
        g_assert_cmpuint(packet.from.address, ==, EVE);
        g_assert_cmpuint(packet.to.address, ==, EGRESS_GUEST);
        uint64_t quoted;
        if (cases[i].type == 3)
            g_assert_true(reader_skip(&packet.datagram, IP_HEADER_SIZE + 8 + 12) &&
                          reader_be64(&packet.datagram, &quoted) &&
                          quoted == ((uint64_t)EGRESS_GUEST << 32 | EVE));
    }
}

static void test_addresses(void)
{
    g_autoptr(Subnet) subnet = subnet_new("shop", LAN_FIRST_SUBNET, json_pack("{ss}", "id", "i"));
    for (uint32_t host = LAN_FIRST_HOST; host <= LAN_LAST_HOST; host++) {
        g_autofree char *id = g_strdup_printf("%u", host);
        g_assert_cmpuint(subnet_add(subnet, id, "s", NULL, NULL)->address, ==, subnet->base + host);
    }
    g_autoptr(GError) error = NULL;
    g_assert_null(subnet_add(subnet, "new", "s", NULL, &error));
    g_assert_cmpstr(error_code(error), ==, "network.full");
    subnet_remove(subnet, subnet_member(subnet, "7"));
    g_assert_cmpuint(subnet_add(subnet, "new", "s", NULL, NULL)->address, ==, subnet->base + 7);

    g_autoptr(json_t) stored = subnet_to_json(subnet, NULL);
    g_autoptr(json_t) sandboxes = json_pack("{ssss}", "new", "renamed", "9", "s");
    g_autoptr(Subnet) loaded = subnet_from_json("shop", stored, sandboxes, NULL);
    g_assert_cmpuint(loaded->members->len, ==, 2);
    g_assert_cmpuint(subnet_member(loaded, "new")->address, ==, subnet->base + 7);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lan/switch", test_switch);
    g_test_add_func("/lan/guest", test_what_reaches_the_guest);
    g_test_add_func("/lan/addresses", test_addresses);
    return g_test_run();
}
