#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "egress/link.h"

static uint32_t address_of(const char *text)
{
    uint32_t address = 0;
    g_assert_true(!text || egress_address_parse(text, &address));
    return address;
}

static EgressPolicy *policy_of(const char *text)
{
    g_autoptr(GError) error = NULL;
    EgressPolicy *policy = egress_policy_parse(reader_of(text, strlen(text)), &error);
    g_assert_no_error(error);
    return policy;
}

static void test_rules_are_canonical(void)
{
    static const char *const rows[][2] = {
        { "Example.TEST.", "example.test" },
        { " example.test:8080\r\n", "example.test:8080" },
        { "*.example.test", "*.example.test" },
        { "private:*.corp.test:22", "private:*.corp.test:22" },
        { "_acme.example.test", "_acme.example.test" },
        { "1password.test", "1password.test" },
        { "192.0.2.7/32:22", "192.0.2.7:22" },
        { "192.0.2.0/24", "192.0.2.0/24" },
        { "0.0.0.0/0:22", "0.0.0.0/0:22" },
        { "private:10.0.0.7", "10.0.0.7" },
        { "host:5432", "host:5432" },
        { "host.kosa8.internal:5432", "host:5432" },
        { "private.:80", "private.:80" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        EgressRule rule;
        g_assert_true(egress_rule_parse(rows[i][0], &rule, NULL));
        g_assert_cmpstr(rule.text, ==, rows[i][1]);
    }
}

static void test_bad_rules_name_a_fix(void)
{
    static const char *const rows[][2] = {
        { "", "one name" },
        { "*", "--egress any" },
        { "a.*.test", "*.example.com" },
        { "*.", "one name" },
        { "https://example.test", "not a URL" },
        { "example.test/path", "no path" },
        { "a.test,b.test", "one name" },
        { "a..test", "one name" },
        { "b\303\274cher.test", "ASCII" },
        { "example.test:0", "1 to 65535" },
        { "example.test:65536", "1 to 65535" },
        { "example.test:", "1 to 65535" },
        { "example.test:80-90", "each port" },
        { "192.0.2.1:53", "DNS" },
        { "2001:db8::1", "IPv6" },
        { "192.0.2", "four numbers" },
        { "192.0.2.010", "four numbers" },
        { "2130706433", "four numbers" },
        { "0x7f000001", "one name" },
        { "192.0.2.1/24", "first address" },
        { "192.0.2.0/33", "0 to 32" },
        { "127.0.0.1:80", "host:PORT" },
        { "localhost:80", "host:PORT" },
        { "host", "host:5432" },
        { "224.0.0.1", "unicast" },
        { "198.19.88.1", "unicast" },
        { "@npm", "presets" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        EgressRule rule;
        g_test_message("%s", rows[i][1]);
        g_assert_false(egress_rule_parse(rows[i][0], &rule, &error));
        g_assert_cmpstr(error_code(error), ==, "egress.invalid");
        g_assert_nonnull(strstr(error_fix(error), rows[i][1]));
    }
}

static void test_name_lengths(void)
{
    char name[EGRESS_NAME_SIZE];
    g_autofree char *text = g_strnfill(255, 'a');
    g_assert_true(egress_name_normalize(reader_of(text, 63), name));
    g_assert_false(egress_name_normalize(reader_of(text, 64), name));
    text[60] = text[120] = text[180] = text[240] = '.';
    g_assert_true(egress_name_normalize(reader_of(text, 253), name));
    g_assert_false(egress_name_normalize(reader_of(text, 254), name));
    text[253] = '.';
    g_assert_true(egress_name_normalize(reader_of(text, 254), name));
    g_assert_false(egress_name_normalize(reader_of("a\0b", 3), name));
}

typedef struct {
    const char *title, *policy;
    EgressProtocol protocol;
    const char *name, *address;
    uint16_t port;
    EgressReason reason;
    const char *suggestion;
    bool own;
} Case;

#define TCP EGRESS_TCP
#define UDP EGRESS_UDP
#define PUBLIC "192.0.2.7"
#define METADATA "169.254.169.254"
#define HOST ADDRESS_HOST_TEXT

/* clang-format off */
static const Case cases[] = {
    { "deny", "deny", TCP, NULL, PUBLIC, 443, EGRESS_NOT_LISTED, PUBLIC },
    { "pinhole", "deny", TCP, NULL, ADDRESS_BROKER_TEXT, 80, EGRESS_ALLOWED },
    { "beside-pinhole", "any", TCP, NULL, ADDRESS_BROKER_TEXT, 81, EGRESS_UNSUPPORTED },
    { "pinhole-udp", "any", UDP, NULL, ADDRESS_BROKER_TEXT, 80, EGRESS_UNSUPPORTED },
    { "name", "deny a.test", TCP, "a.test", PUBLIC, 443, EGRESS_ALLOWED },
    { "name-other-port", "deny a.test", TCP, "a.test", PUBLIC, 22, EGRESS_WRONG_PORT, "a.test:22" },
    { "port-excludes-web", "deny a.test:22", TCP, "a.test", PUBLIC, 80, EGRESS_WRONG_PORT, "a.test" },
    { "name-needs-lookup", "deny a.test", TCP, NULL, PUBLIC, 443, EGRESS_NOT_LISTED, PUBLIC },
    { "subdomain", "deny a.test", TCP, "x.a.test", PUBLIC, 443, EGRESS_NOT_LISTED, "x.a.test" },
    { "wildcard", "deny *.a.test", TCP, "y.x.a.test", PUBLIC, 443, EGRESS_ALLOWED },
    { "wildcard-apex", "deny *.a.test", TCP, "a.test", PUBLIC, 443, EGRESS_NOT_LISTED, "a.test" },
    { "wildcard-suffix", "deny *.a.test", TCP, "xxa.test", PUBLIC, 80, EGRESS_NOT_LISTED, "xxa.test" },
    { "rebinding", "deny a.test", TCP, "a.test", "10.0.0.7", 80, EGRESS_PRIVATE, "private:a.test" },
    { "private-name", "deny private:a.test", TCP, "a.test", "10.0.0.7", 80, EGRESS_ALLOWED },
    { "private-loopback", "deny private:a.test:81", TCP, "a.test", HOST, 81, EGRESS_ALLOWED },
    { "private-metadata", "deny private:a.test", TCP, "a.test", METADATA, 80, EGRESS_PRIVATE, METADATA },
    { "range", "deny 192.0.2.0/29:22", TCP, NULL, PUBLIC, 22, EGRESS_ALLOWED },
    { "past-range", "deny 192.0.2.0/29", TCP, NULL, "192.0.2.8", 80, EGRESS_NOT_LISTED, "192.0.2.8" },
    { "private-range", "deny 10.0.0.0/8", TCP, NULL, "10.0.0.7", 80, EGRESS_ALLOWED },
    { "wide-range", "deny 0.0.0.0/0", TCP, NULL, "10.0.0.7", 80, EGRESS_PRIVATE, "10.0.0.7" },
    { "wide-range-metadata", "deny 0.0.0.0/0", TCP, NULL, METADATA, 80, EGRESS_PRIVATE, METADATA },
    { "wide-range-host", "deny 198.19.0.0/16", TCP, NULL, HOST, 80, EGRESS_PRIVATE, "host:80" },
    { "shared-space-metadata", "deny 100.64.0.0/10", TCP, NULL, "100.100.100.200", 80, EGRESS_PRIVATE, "100.100.100.200" },
    { "any", "any", TCP, NULL, PUBLIC, 22, EGRESS_ALLOWED },
    { "any-metadata", "any", TCP, NULL, METADATA, 80, EGRESS_PRIVATE, METADATA },
    { "any-private", "any", TCP, NULL, "172.31.255.255", 22, EGRESS_PRIVATE, "172.31.255.255:22" },
    { "any-past-private", "any", TCP, NULL, "172.32.0.0", 22, EGRESS_ALLOWED },
    { "any-gateway", "any", TCP, NULL, ADDRESS_GATEWAY_TEXT, 80, EGRESS_UNSUPPORTED },
    { "any-loopback", "any", TCP, NULL, "127.0.0.1", 80, EGRESS_UNSUPPORTED },
    { "any-zero", "any", TCP, NULL, "0.0.0.0", 80, EGRESS_UNSUPPORTED },
    { "any-host", "any", TCP, NULL, HOST, 5432, EGRESS_PRIVATE, "host:5432" },
    { "any-own-address", "any", TCP, NULL, PUBLIC, 80, EGRESS_PRIVATE, PUBLIC, true },
    { "wildcard-own-address", "deny *.test", TCP, "a.test", PUBLIC, 80, EGRESS_PRIVATE, "private:a.test", true },
    { "any-with-rule", "any 10.0.0.7:22", TCP, NULL, "10.0.0.7", 22, EGRESS_ALLOWED },
    { "host", "deny host:5432", TCP, NULL, HOST, 5432, EGRESS_ALLOWED },
    { "host-other-port", "deny host:5432", TCP, NULL, HOST, 22, EGRESS_WRONG_PORT, "host:22" },
    { "udp", "deny a.test:123", UDP, "a.test", PUBLIC, 123, EGRESS_ALLOWED },
    { "udp-needs-port", "deny " PUBLIC, UDP, NULL, PUBLIC, 80, EGRESS_WRONG_PORT, PUBLIC ":80" },
    { "quic", "deny a.test:443", UDP, "a.test", PUBLIC, 443, EGRESS_WRONG_PORT, PUBLIC ":443" },
    { "stand-in-needs-name", "any", TCP, NULL, "198.18.0.1", 80, EGRESS_UNSUPPORTED },
    { "fakenet", "fakenet", TCP, NULL, METADATA, 80, EGRESS_ALLOWED },
    { "other-protocols", "any", EGRESS_IP, NULL, PUBLIC, 1, EGRESS_UNSUPPORTED },
};
/* clang-format on */

static void check_case(const void *data)
{
    const Case *c = data;
    g_autoptr(EgressPolicy) policy = policy_of(c->policy);
    EgressTarget target = { c->protocol, c->name, address_of(c->address), c->port, c->own };
    g_assert_cmpint(egress_judge(policy, &target).reason, ==, c->reason);
    g_autofree char *suggestion = egress_suggest_rule(&target, c->reason);
    g_assert_cmpstr(suggestion, ==, c->suggestion);
}

/* Whatever is denied, the suggested rule admits it; and no private place is open without one. */
static void test_suggestions_work(void)
{
    static const uint32_t bases[] = { 0x0a000000, 0xa9fea900, 0xc0000200, EGRESS_NETWORK,
                                      0xc6120000, 0x7f000000, 0x64646400, 0xe0000000 };
    static const uint16_t ports[] = { 22, 80, 443, 8080 };
    static const char *const policies[] = { "deny", "any", "deny a.test 0.0.0.0/0:22 *.test:8080" };
    for (int i = 0; i < 20000; i++) {
        const char *text = policies[g_test_rand_int_range(0, G_N_ELEMENTS(policies))];
        g_autoptr(EgressPolicy) policy = policy_of(text);
        EgressTarget target = { g_test_rand_bit() ? TCP : UDP, g_test_rand_bit() ? "a.test" : NULL,
                                bases[g_test_rand_int_range(0, G_N_ELEMENTS(bases))] |
                                    (uint32_t)g_test_rand_int_range(0, 256),
                                ports[g_test_rand_int_range(0, G_N_ELEMENTS(ports))] };
        EgressReason reason = egress_judge(policy, &target).reason;
        AddressClass class = egress_address_class(target.address);
        if (class != ADDRESS_PUBLIC && class != ADDRESS_STAND_IN && target.address != EGRESS_BROKER)
            g_assert_cmpint(reason, !=, EGRESS_ALLOWED);
        g_autofree char *rule = egress_suggest_rule(&target, reason);
        if (!rule)
            continue;
        g_autofree char *wider_text = g_strjoin(" ", text, rule, NULL);
        g_autoptr(EgressPolicy) wider = policy_of(wider_text);
        g_assert_cmpint(egress_judge(wider, &target).reason, ==, EGRESS_ALLOWED);
    }
}

static void test_answers(void)
{
    g_autoptr(EgressPolicy) policy = policy_of("deny a.test:22 private:b.test 192.0.2.0/24 host:1");
    g_assert_cmpint(egress_judge_answer(policy, "a.test", 0xc6336401).reason, ==, EGRESS_ALLOWED);
    g_assert_cmpint(egress_judge_answer(policy, "a.test", 0x0a000001).reason, ==, EGRESS_PRIVATE);
    g_assert_cmpint(egress_judge_answer(policy, "a.test", EGRESS_HOST).reason, ==, EGRESS_PRIVATE);
    g_assert_cmpint(egress_judge_answer(policy, "b.test", 0x0a000001).reason, ==, EGRESS_ALLOWED);
    g_assert_cmpint(egress_judge_answer(policy, "b.test", 0xa9fea9fe).reason, ==, EGRESS_PRIVATE);
    g_assert_cmpint(egress_judge_answer(policy, "c.test", 0xc0000201).reason, ==,
                    EGRESS_NOT_LISTED);
}

static void test_names_follow_the_policy(void)
{
    g_autoptr(EgressNames) names = egress_names_new();
    g_autoptr(EgressPolicy) both = policy_of("deny a.test b.test:22");
    g_autoptr(EgressPolicy) revoked = policy_of("deny b.test:22");
    g_autoptr(EgressPolicy) by_address = policy_of("deny a.test " PUBLIC);
    EgressTarget target = { TCP, "a.test", address_of(PUBLIC), 443 };
    g_assert_cmpint(egress_names_judge(names, both, &target).reason, ==, EGRESS_NOT_LISTED);

    egress_names_bind(names, "a.test", target.address);
    egress_names_bind(names, "b.test", target.address);
    EgressVerdict verdict = egress_names_judge(names, both, &target);
    g_assert_cmpint(verdict.reason, ==, EGRESS_ALLOWED);
    g_assert_cmpstr(verdict.name, ==, "a.test");
    g_assert_true(verdict.by_name);
    g_assert_false(egress_names_judge(names, by_address, &target).by_name);
    g_assert_cmpint(egress_names_judge(names, revoked, &target).reason, ==, EGRESS_WRONG_PORT);

    egress_names_bind(names, "a.test", target.address);
    for (uint32_t i = 1; i < EGRESS_MAX_BINDINGS; i++)
        egress_names_bind(names, "c.test", i);
    g_assert_true(egress_names_bound(names, "a.test", target.address));
    g_assert_false(egress_names_bound(names, "b.test", target.address));
}

static void test_wildcard_budget(void)
{
    g_autoptr(EgressNames) names = egress_names_new();
    g_autoptr(EgressPolicy) policy = policy_of("deny *.a.test listed.a.test *.b.test");
    for (int i = 0; i <= EGRESS_WILDCARD_BUDGET; i++) {
        g_autofree char *name = g_strdup_printf("n%d.a.test", i);
        g_assert_cmpint(egress_names_charge(names, policy, name).reason, ==,
                        i < EGRESS_WILDCARD_BUDGET ? EGRESS_ALLOWED : EGRESS_NAME_BUDGET);
    }
    static const char *const still[] = { "n0.a.test", "listed.a.test", "n0.b.test" };
    for (size_t i = 0; i < G_N_ELEMENTS(still); i++)
        g_assert_cmpint(egress_names_charge(names, policy, still[i]).reason, ==, EGRESS_ALLOWED);
}

static void test_policy_limits(void)
{
    g_autoptr(GString) text = g_string_new("deny");
    for (int i = 0; i <= EGRESS_MAX_RULES; i++)
        g_string_append_printf(text, " n%d.test", i);
    g_autoptr(GError) error = NULL;
    g_assert_null(egress_policy_parse(reader_of(text->str, text->len), &error));
    g_assert_cmpstr(error_code(error), ==, "egress.too_large");
    g_assert_null(egress_policy_new("allow", NULL, NULL));

    g_autoptr(EgressPolicy) policy = policy_of("any A.test a.test. b.test");
    g_autofree char *formatted = egress_policy_format(policy);
    g_assert_cmpstr(formatted, ==, "any a.test b.test");
}

static void test_link_format(void)
{
    static const char version_1[] = "\1\2\0\0\0\0\0\0\7\0\0\0\0\0\0\0\0\0\0\6a.test\4\300\0\2\7";
    size_t size = sizeof version_1 - 1;
    LinkMessage message;
    g_assert_true(link_decode(reader_of(version_1, size), &message));
    g_assert_cmpint(message.type, ==, LINK_RESOLVED);
    g_assert_cmpuint(message.id, ==, 7);
    g_assert_cmpstr(message.name, ==, "a.test");
    g_assert_cmpuint(message.addresses[0], ==, address_of(PUBLIC));
    uint8_t bytes[64];
    size_t written = link_encode(&message, bytes, sizeof bytes);
    g_assert_cmpmem(bytes, written, version_1, size);

    g_assert_false(link_decode(reader_of(version_1, size + 1), &message));
    for (size_t cut = 0; cut < size; cut++)
        g_assert_false(link_decode(reader_of(version_1, cut), &message));
    static const size_t checked[] = { 0, 1, 2, 3, 4, 20 };
    for (size_t i = 0; i < G_N_ELEMENTS(checked); i++) {
        memcpy(bytes, version_1, size);
        bytes[checked[i]] = '\n';
        g_assert_false(link_decode(reader_of(bytes, size), &message));
    }
}

static void test_link_refuses_unwanted_descriptors(void)
{
    int pair[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    auto_fd sender = pair[0];
    auto_fd receiver = pair[1];
    LinkMessage message = { .type = LINK_OPEN };
    uint8_t buffer[1024];
    g_assert_true(link_send(sender, &message, 2));
    g_assert_false(link_receive(receiver, buffer, sizeof buffer, &message, NULL));
    g_assert_cmpint(errno, ==, EBADMSG);
    fd_close(&sender);
    g_assert_false(link_receive(receiver, buffer, sizeof buffer, &message, NULL));
    g_assert_cmpint(errno, ==, ECONNRESET);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/egress/rules/canonical", test_rules_are_canonical);
    g_test_add_func("/egress/rules/bad", test_bad_rules_name_a_fix);
    g_test_add_func("/egress/rules/name-lengths", test_name_lengths);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/egress/verdict/", cases[i].title, NULL);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    g_test_add_func("/egress/suggestions-work", test_suggestions_work);
    g_test_add_func("/egress/answers", test_answers);
    g_test_add_func("/egress/names/follow-the-policy", test_names_follow_the_policy);
    g_test_add_func("/egress/names/wildcard-budget", test_wildcard_budget);
    g_test_add_func("/egress/policy-limits", test_policy_limits);
    g_test_add_func("/egress/link/format", test_link_format);
    g_test_add_func("/egress/link/unwanted-descriptors", test_link_refuses_unwanted_descriptors);
    return g_test_run();
}
