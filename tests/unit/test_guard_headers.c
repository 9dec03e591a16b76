/* Each field of a frame's headers and of a DNS query, cut short or set to what is never carried. */
#include "net/dns.h"
#include "net/guard.h"

#define ALLOWED EGRESS_ADDRESS(192, 0, 2, 7)
#define IP_AT ETHERNET_HEADER_SIZE
#define BYTES(text) text, sizeof(text) - 1

typedef struct {
    uint8_t bytes[COMPOSE_OVERHEAD];
    size_t size;
} Frame;

static Frame arp_for(uint32_t wanted)
{
    Frame frame = { 0 };
    Writer w = writer_into(frame.bytes, sizeof frame.bytes);
    compose_arp(&w, ARP_REQUEST, EGRESS_GUEST, wanted);
    frame.size = w.size;
    return frame;
}

/* With no flags, a datagram. */
static Frame frame_from(uint16_t port, uint8_t flags, uint32_t sequence)
{
    Frame frame = { 0 };
    Writer w = writer_into(frame.bytes, sizeof frame.bytes);
    Endpoint from = { EGRESS_GUEST, port }, to = { ALLOWED, 123 };
    if (flags)
        compose_tcp(&w, &(Segment){ from, to, sequence, .flags = flags });
    else
        compose_udp(&w, from, to, reader_of("", 0));
    frame.size = w.size;
    return frame;
}

static Guard *guard_for_tests(void)
{
    Guard *guard = guard_new();
    guard_set_policy(guard,
                     egress_policy_new("deny", (const char *[]){ "192.0.2.7:123", NULL }, NULL));
    return guard;
}

static GuardAction judge(const Guard *guard, Frame frame)
{
    g_autofree uint8_t *exact = g_memdup2(frame.bytes, frame.size);
    Judgement judgement;
    return guard_judge(guard, reader_of(exact, frame.size), &judgement);
}

static void test_arp(void)
{
    g_autoptr(Guard) guard = guard_for_tests();
    for (uint32_t wanted = EGRESS_NETWORK; wanted <= EGRESS_GUEST; wanted++)
        g_assert_cmpint(judge(guard, arp_for(wanted)), ==,
                        wanted >= EGRESS_GATEWAY && wanted <= EGRESS_BROKER ? GUARD_ANSWER_ARP
                                                                            : GUARD_DROP);
    /* Its first eight bytes say what kind of ARP it is. */
    for (size_t at = IP_AT; at < IP_AT + 8; at++) {
        Frame frame = arp_for(EGRESS_GATEWAY);
        frame.bytes[at] ^= 3;
        g_assert_cmpint(judge(guard, frame), ==, GUARD_DROP);
    }
    for (Frame frame = arp_for(EGRESS_GATEWAY); frame.size-- > 0;)
        g_assert_cmpint(judge(guard, frame), ==, GUARD_DROP);
}

/* The frame is whole, and the IP header's own length makes the rest of it padding. */
static void test_ip_length_cuts_the_next_header(void)
{
    g_autoptr(Guard) guard = guard_for_tests();
    Frame frames[] = { frame_from(9, SEGMENT_SYN, 0), frame_from(9, 0, 0) };
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        g_assert_cmpint(judge(guard, frames[i]), ==, GUARD_OPEN);
        while (frames[i].bytes[IP_AT + 3]-- > 0)
            g_assert_cmpint(judge(guard, frames[i]), ==, GUARD_DROP);
    }

    Frame ping = frame_from(8 << 8, 0, 0); /* the port's first byte becomes the ICMP type */
    ping.bytes[IP_AT + 9] = 1;
    g_assert_cmpint(judge(guard, ping), ==, GUARD_DENY);
    ping.bytes[IP_AT + 3] = IP_HEADER_SIZE;
    g_assert_cmpint(judge(guard, ping), ==, GUARD_DROP);
}

static void test_frame_sizes(void)
{
    Frame frame = frame_from(9, 0, 0);
    g_autofree uint8_t *padded = g_malloc0(FRAME_MAX_SIZE + 1);
    memcpy(padded, frame.bytes, frame.size);
    Packet packet;
    g_assert_true(packet_parse(reader_of(padded, FRAME_MAX_SIZE), &packet));
    g_assert_cmpuint(packet.frame.left, ==, frame.size);
    g_assert_false(packet_parse(reader_of(padded, FRAME_MAX_SIZE + 1), &packet));
    g_assert_true(packet_parse_for_member(reader_of(padded, frame.size), &packet));
    g_assert_false(packet_parse_for_member(reader_of(padded, frame.size - 1), &packet));
}

static void test_flow_states(void)
{
    static const struct {
        uint8_t flags;
        FlowState state;
        GuardAction action;
    } rows[] = {
        { 0, FLOW_HELD, GUARD_PASS },
        { 0, FLOW_OPEN, GUARD_PASS },
        { 0, FLOW_ENDED, GUARD_DROP },
        { SEGMENT_ACK, FLOW_HELD, GUARD_RESET },
        { SEGMENT_ACK, FLOW_OPEN, GUARD_PASS },
        { SEGMENT_ACK, FLOW_ENDED, GUARD_RESET },
        { SEGMENT_SYN, FLOW_HELD, GUARD_DROP },
        { SEGMENT_SYN, FLOW_OPEN, GUARD_REPLACE },
        { SEGMENT_SYN, FLOW_ENDED, GUARD_DROP },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(Guard) guard = guard_for_tests();
        Frame frame = frame_from(9, rows[i].flags, 1);
        Packet packet;
        g_assert_true(packet_parse(reader_of(frame.bytes, frame.size), &packet));
        flows_add(&guard->flows, &packet)->state = rows[i].state;
        g_assert_cmpint(judge(guard, frame), ==, rows[i].action);
    }
}

static void test_no_flow_from_port_zero_or_past_the_table(void)
{
    g_autoptr(Guard) guard = guard_for_tests();
    g_assert_cmpint(judge(guard, frame_from(0, SEGMENT_SYN, 0)), ==, GUARD_DROP);
    Frame frame = frame_from(9, 0, 0);
    Packet packet;
    g_assert_true(packet_parse(reader_of(frame.bytes, frame.size), &packet));
    for (size_t i = 0; i <= LINK_MAX_FLOWS; i++, packet.from.port++)
        g_assert_cmpint(flows_add(&guard->flows, &packet) != NULL, ==, i < LINK_MAX_FLOWS);
}

static void test_segment_size(void)
{
    static const struct {
        const char *options;
        size_t size;
        uint16_t offered;
    } rows[] = {
        { BYTES("\2\4\5\264"), 1460 },
        { BYTES("\1\1\3\3\7\2\4\5\264"), 1460 },
        { BYTES(""), 536 },
        { BYTES("\2\4\0\1"), 536 },
        { BYTES("\0\2\4\5\264"), 536 },
        { BYTES("\2"), 536 },
        { BYTES("\2\3\5"), 536 },
        { BYTES("\2\4\5"), 536 },
        { BYTES("\3\1\2\4\5\264"), 536 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree void *exact = g_memdup2(rows[i].options, rows[i].size);
        Packet syn = { .options = reader_of(exact, rows[i].size) };
        g_assert_cmpuint(packet_segment_size(&syn), ==, rows[i].offered);
    }
}

#define DNS_HEADER "\22\64\0\0\0\1\0\0\0\0\0\0"

static void test_dns_cut_anywhere(void)
{
    static const char whole[] = DNS_HEADER "\1a\0\0\377\0\1";
    for (size_t size = 0; size < sizeof whole; size++) {
        g_autofree void *exact = g_memdup2(whole, size);
        DnsQuery query;
        bool answered = dns_parse_query(reader_of(exact, size), &query);
        g_assert_cmpint(answered, ==, size >= sizeof DNS_HEADER - 1);
        if (!answered)
            continue;
        g_assert_cmpint(query.wants_addresses, ==, size == sizeof whole - 1);
        if (query.wants_addresses)
            continue;
        uint8_t answer[DNS_MAX_ANSWER_SIZE];
        Writer w = writer_into(answer, sizeof answer);
        dns_write_answer(&w, &query, query.problem, NULL, 0);
        g_assert_cmpmem(answer, w.size, "\22\64\200\201\0\0\0\0\0\0\0\0", 12);
    }
}

static void test_dns_names(void)
{
    static const struct {
        char filler;
        uint8_t labels[5];
        DnsCode problem;
        size_t name_length;
    } rows[] = {
        { 'a', { 63, 63, 63, 61 }, DNS_OK, 253 },
        { 'a', { 63, 63, 63, 62 }, DNS_FORMAT_ERROR },
        { 'a', { 64 }, DNS_FORMAT_ERROR },
        { '.', { 1, 1 }, DNS_OK },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) message = g_string_new_len(BYTES(DNS_HEADER));
        for (const uint8_t *length = rows[i].labels; *length; length++) {
            g_autofree char *label = g_strnfill(*length, rows[i].filler);
            g_string_append_printf(message, "%c%s", *length, label);
        }
        g_string_append_len(message, BYTES("\0\0\1\0\1"));
        DnsQuery query;
        g_assert_true(dns_parse_query(reader_of(message->str, message->len), &query));
        g_assert_cmpint(query.problem, ==, rows[i].problem);
        g_assert_cmpuint(strlen(query.name), ==, rows[i].name_length);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/guard/arp", test_arp);
    g_test_add_func("/guard/ip-length", test_ip_length_cuts_the_next_header);
    g_test_add_func("/guard/frame-sizes", test_frame_sizes);
    g_test_add_func("/guard/flow-states", test_flow_states);
    g_test_add_func("/guard/no-flow", test_no_flow_from_port_zero_or_past_the_table);
    g_test_add_func("/guard/segment-size", test_segment_size);
    g_test_add_func("/guard/dns/cut-anywhere", test_dns_cut_anywhere);
    g_test_add_func("/guard/dns/names", test_dns_names);
    return g_test_run();
}
