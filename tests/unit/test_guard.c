#include "net/dns.h"
#include "net/guard.h"

#define ALLOWED EGRESS_ADDRESS(192, 0, 2, 7)
#define OTHER EGRESS_ADDRESS(192, 0, 2, 8)
#define IP_AT ETHERNET_HEADER_SIZE
#define TCP_AT (IP_AT + IP_HEADER_SIZE)

typedef struct {
    const char *title;
    GuardAction action;
    uint32_t to;
    uint16_t port;
    uint8_t flags; /* 0 for UDP */
    bool open;     /* a connection to ALLOWED:80 exists */
    size_t patch_at;
    const char *patch;
} Case;

enum {
    SYN = SEGMENT_SYN,
    ACK = SEGMENT_ACK,
    RST = SEGMENT_RST
};

static const Case cases[] = {
    { "allowed", GUARD_OPEN, ALLOWED, 80, SYN },
    { "allowed-udp", GUARD_OPEN, ALLOWED, 123 },
    { "other-host", GUARD_DENY, OTHER, 80, SYN },
    { "other-port", GUARD_DENY, ALLOWED, 81, SYN },
    { "other-udp", GUARD_DENY, OTHER, 123 },
    { "gateway", GUARD_DENY, EGRESS_GATEWAY, 80, SYN },
    { "tftp", GUARD_DENY, EGRESS_GATEWAY, 69 },
    { "pinhole", GUARD_OPEN, EGRESS_BROKER, 80, SYN },
    { "dns-anywhere", GUARD_ANSWER_DNS, OTHER, 53 },
    { "dns-tcp-anywhere", GUARD_ANSWER_DNS, OTHER, 53, SYN },
    { "multicast", GUARD_DROP, EGRESS_ADDRESS(224, 0, 0, 251), 53 },
    { "broadcast", GUARD_DROP, UINT32_MAX, 67 },
    { "subnet-broadcast", GUARD_DROP, EGRESS_NETWORK | 255, 53 },
    { "loopback", GUARD_DROP, EGRESS_ADDRESS(127, 0, 0, 1), 80, SYN },
    { "unknown-segment", GUARD_RESET, ALLOWED, 80, ACK },
    { "unknown-reset", GUARD_DROP, ALLOWED, 80, RST },
    { "syn-ack", GUARD_DROP, ALLOWED, 80, SYN | ACK },
    { "known-segment", GUARD_PASS, ALLOWED, 80, ACK, true },
    { "known-ports-other-host", GUARD_RESET, OTHER, 80, ACK, true },
    { "known-ports-as-udp", GUARD_DENY, ALLOWED, 80, 0, true },
    { "urgent", GUARD_RESET, ALLOWED, 80, ACK | SEGMENT_URG, true },
    { "repeated-syn", GUARD_DROP, ALLOWED, 80, SYN, true },
    { "reused-ports", GUARD_REPLACE, ALLOWED, 80, SYN, true, TCP_AT + 4, "\1" },
    { "spoofed-address", GUARD_DROP, ALLOWED, 80, ACK, true, IP_AT + 15, "\20" },
    { "spoofed-mac", GUARD_DROP, ALLOWED, 80, SYN, false, 11, "\20" },
    { "broadcast-mac", GUARD_DROP, ALLOWED, 80, SYN, false, 0, "\377\377\377\377\377\377" },
    { "ipv6", GUARD_DROP, ALLOWED, 80, SYN, false, 12, "\206\335" },
    { "vlan", GUARD_DROP, ALLOWED, 80, SYN, false, 12, "\201" },
    { "ip-options", GUARD_DROP, ALLOWED, 80, SYN, false, IP_AT, "\106" },
    { "first-fragment", GUARD_DROP, ALLOWED, 80, ACK, true, IP_AT + 6, "\40" },
    { "later-fragment", GUARD_DROP, ALLOWED, 80, ACK, true, IP_AT + 7, "\1" },
    { "length-past-frame", GUARD_DROP, ALLOWED, 80, SYN, false, IP_AT + 3, "\51" },
    { "tcp-header-short", GUARD_DROP, ALLOWED, 80, SYN, false, TCP_AT + 12, "\100" },
    { "tcp-header-long", GUARD_DROP, ALLOWED, 80, SYN, false, TCP_AT + 12, "\140" },
    { "gre", GUARD_DENY, ALLOWED, 80, SYN, false, IP_AT + 9, "\57" },
};

static Guard *guard_for_tests(void)
{
    Guard *guard = guard_new();
    static const char *const rules[] = { "192.0.2.7", "192.0.2.7:123", NULL };
    guard_set_policy(guard, egress_policy_new("deny", rules, NULL));
    return guard;
}

static Reader frame_of(uint8_t buffer[static COMPOSE_OVERHEAD], uint16_t from_port, Endpoint to,
                       uint8_t flags)
{
    Writer w = writer_into(buffer, COMPOSE_OVERHEAD);
    Endpoint from = { EGRESS_GUEST, from_port };
    if (flags)
        compose_tcp(&w, &(Segment){ .from = from, .to = to, .flags = flags });
    else
        compose_udp(&w, from, to, reader_of("x", 1));
    return reader_of(buffer, w.size);
}

static Flow *open_flow(Guard *guard, uint16_t from_port)
{
    uint8_t buffer[COMPOSE_OVERHEAD];
    Judgement judgement;
    Reader syn = frame_of(buffer, from_port, (Endpoint){ ALLOWED, 80 }, SYN);
    if (guard_judge(guard, syn, &judgement) != GUARD_OPEN) {
        g_assert_cmpint(judgement.verdict.reason, ==, EGRESS_TOO_MANY);
        return NULL;
    }
    Flow *flow = flows_add(&guard->flows, &judgement.packet);
    flow->state = FLOW_OPEN;
    return flow;
}

static void check_case(const void *data)
{
    const Case *c = data;
    g_autoptr(Guard) guard = guard_for_tests();
    if (c->open)
        open_flow(guard, 40000);
    uint8_t buffer[COMPOSE_OVERHEAD];
    Reader frame = frame_of(buffer, 40000, (Endpoint){ c->to, c->port }, c->flags);
    if (c->patch)
        memcpy(buffer + c->patch_at, c->patch, strlen(c->patch));

    Judgement judgement;
    g_assert_cmpint(guard_judge(guard, frame, &judgement), ==, c->action);
    for (size_t size = 0; size < frame.left; size++) {
        g_autofree uint8_t *cut = g_memdup2(buffer, size);
        g_assert_cmpint(guard_judge(guard, reader_of(cut, size), &judgement), ==, GUARD_DROP);
    }
}

/* However a frame is damaged, it goes on only if its own bytes name the allowed host. */
static void test_damage_opens_nothing(void)
{
    g_autoptr(Guard) guard = guard_for_tests();
    open_flow(guard, 40000);
    unsigned admitted = 0;
    for (int i = 0; i < 100000; i++) {
        uint8_t bytes[COMPOSE_OVERHEAD];
        const Case *c = &cases[g_test_rand_int_range(0, G_N_ELEMENTS(cases))];
        Reader frame = frame_of(bytes, 40000, (Endpoint){ c->to, c->port }, c->flags);
        for (int n = g_test_rand_int_range(1, 4); n > 0; n--)
            bytes[g_test_rand_int_range(0, (int)frame.left)] ^= 1 << g_test_rand_int_range(0, 8);
        Judgement judgement;
        GuardAction action = guard_judge(guard, frame, &judgement);
        if (action != GUARD_OPEN && action != GUARD_PASS)
            continue;
        admitted++;
        g_assert_true(memcmp(bytes + IP_AT + 16, "\300\0\2\7", 4) == 0 ||
                      memcmp(bytes + IP_AT + 16, "\306\23\130\4", 4) == 0);
        g_assert_cmpmem(bytes + IP_AT + 12, 4, "\306\23\130\17", 4);
    }
    g_assert_cmpuint(admitted, >, 1000);
}

static void test_flow_table(void)
{
    g_autoptr(Guard) guard = guard_for_tests();
    for (uint16_t port = 1; port <= LINK_MAX_FLOWS; port++)
        g_assert_nonnull(open_flow(guard, port));
    g_assert_null(open_flow(guard, 5000));

    FlowKey key = { EGRESS_TCP, 77, { ALLOWED, 80 } };
    uint32_t stale_id = flows_find(&guard->flows, key)->id;
    flows_remove(&guard->flows, flows_find_id(&guard->flows, stale_id));
    g_assert_nonnull(open_flow(guard, 5000));
    g_assert_null(flows_find_id(&guard->flows, stale_id));
    for (key.guest_port = 1; key.guest_port <= LINK_MAX_FLOWS; key.guest_port++)
        g_assert_cmpint(!flows_find(&guard->flows, key), ==, key.guest_port == 77);
}

#define HEADER "\22\64\1\0\0\1\0\0\0\0\0\0"
#define BYTES(text) text, sizeof(text) - 1

static void test_dns_queries(void)
{
    static const struct {
        const char *bytes;
        size_t size;
        DnsCode problem;
        const char *name;
        bool wants_addresses;
    } rows[] = {
        { BYTES(HEADER "\1A\4Test\0\0\1\0\1"), DNS_OK, "a.test", true },
        { BYTES(HEADER "\1a\4test\0\0\34\0\1"), DNS_OK, "a.test", false },
        { BYTES(HEADER "\1a\4test\0\0\1\0\3"), DNS_OK, "a.test", false },
        { BYTES(HEADER "\6a.test\0\0\1\0\1"), DNS_OK, "", true },
        { BYTES(HEADER "\3a\0b\4test\0\0\1\0\1"), DNS_OK, "", true },
        { BYTES(HEADER "\0\0\1\0\1"), DNS_OK, "", true },
        { BYTES(HEADER "\300\14\0\1\0\1"), DNS_FORMAT_ERROR, "" },
        { BYTES(HEADER "\1a\4test\0\0\1\0"), DNS_FORMAT_ERROR, "" },
        { BYTES("\22\64\1\0\0\2\0\0\0\0\0\0\1a\0\0\1\0\1"), DNS_FORMAT_ERROR, "" },
        { BYTES("\22\64\50\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"), DNS_NOT_IMPLEMENTED, "" },
    };
    DnsQuery query;
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree void *bytes = g_memdup2(rows[i].bytes, rows[i].size);
        g_assert_true(dns_parse_query(reader_of(bytes, rows[i].size), &query));
        g_assert_cmpint(query.problem, ==, rows[i].problem);
        g_assert_cmpstr(query.name, ==, rows[i].name);
        g_assert_cmpint(query.wants_addresses, ==, rows[i].wants_addresses);
    }
    g_assert_false(dns_parse_query(reader_of(BYTES("\22\64\201\0\0\1\0\0\0\0\0\0")), &query));
}

static void test_dns_answer(void)
{
    DnsQuery query;
    g_assert_true(dns_parse_query(reader_of(BYTES(HEADER "\1A\0\0\1\0\1")), &query));
    uint8_t bytes[DNS_MAX_ANSWER_SIZE];
    Writer w = writer_into(bytes, sizeof bytes);
    uint32_t addresses[EGRESS_MAX_ANSWERS] = { ALLOWED };
    dns_write_answer(&w, &query, DNS_OK, addresses, 1);
    static const char expected[] = "\22\64\201\200\0\1\0\1\0\0\0\0\1A\0\0\1\0\1"
                                   "\300\14\0\1\0\1\0\0\0\74\0\4\300\0\2\7";
    g_assert_cmpmem(bytes, w.size, expected, sizeof expected - 1);

    w = writer_into(bytes, sizeof bytes);
    query.question_size = DNS_MAX_QUESTION_SIZE;
    dns_write_answer(&w, &query, DNS_OK, addresses, EGRESS_MAX_ANSWERS);
    g_assert_false(w.overflowed);
    g_assert_cmpuint(bytes[7], ==, 15);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/guard/frame/", cases[i].title, NULL);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    g_test_add_func("/guard/damage-opens-nothing", test_damage_opens_nothing);
    g_test_add_func("/guard/flow-table", test_flow_table);
    g_test_add_func("/guard/dns/queries", test_dns_queries);
    g_test_add_func("/guard/dns/answer", test_dns_answer);
    return g_test_run();
}
