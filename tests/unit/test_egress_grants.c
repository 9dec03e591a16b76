/* What a grant of egress covers, the host's own addresses, and the rule that a denial suggests. */
#include "egress/cover.h"
#include "egress/names.h"

#define PUBLIC EGRESS_ADDRESS(192, 0, 2, 7)
#define PRIVATE EGRESS_ADDRESS(10, 0, 0, 7)
#define ROUTE(upstream) "{'routes': [{'name': 'r', 'secret': 'S', 'upstream': '" upstream "'}]}"

static EgressPolicy *policy_of(const char *text)
{
    EgressPolicy *policy = egress_policy_parse(reader_of(text, strlen(text)), NULL);
    g_assert_nonnull(policy);
    return policy;
}

static void test_first_uncovered(void)
{
    static const struct {
        const char *grant, *network, *uncovered;
    } rows[] = {
        { NULL, "{'allow': ['a.test']}", "a.test" },
        { "any", "{'allow': ['not a rule']}", "not a rule" },
        { "a.test/", "{'allow': ['a.test']}", "a.test" },
        { "a.test", ROUTE("https://a.test"), NULL },
        { "192.0.2.7", ROUTE("https://192.0.2.7"), NULL },
        { "a.test", ROUTE("https://a.test:8443"), "a.test:8443" },
        { "any", ROUTE("http://a.test"), "a route that is not valid" },
        { "any", "{'proxy': {}}", "a proxy that is not valid" },
        { "any", "{'proxy': {'address': 'a.test'}}", "a proxy that is not valid" },
        { "any", "{'proxy': {'address': '192.0.2.7:8080'}}", NULL },
        { "any", "{'proxy': {'address': '10.0.0.7:8080'}}", "10.0.0.7:8080" },
        { "any", "{'proxy': {'address': 'a.test:8080'}}", "private:a.test:8080" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(rows[i].network), "'", '"');
        g_autoptr(json_t) network = json_parse(text, strlen(text), NULL);
        const char *grant[] = { rows[i].grant, NULL };
        g_autofree char *uncovered = egress_first_uncovered(*grant ? grant : NULL, network);
        g_assert_cmpstr(uncovered, ==, rows[i].uncovered);
    }
}

/* A public address of the host's own is reached only by a rule that singles it out. */
static void test_own_address(void)
{
    static const struct {
        const char *policy;
        EgressReason reason;
    } rows[] = {
        { "deny 192.0.2.7", EGRESS_ALLOWED },      { "deny a.test", EGRESS_ALLOWED },
        { "deny private:*.test", EGRESS_ALLOWED }, { "deny 192.0.2.0/24", EGRESS_PRIVATE },
        { "deny *.test", EGRESS_PRIVATE },         { "any", EGRESS_PRIVATE },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(EgressPolicy) policy = policy_of(rows[i].policy);
        EgressTarget target = { EGRESS_TCP, "a.test", PUBLIC, 443, .own = true };
        g_assert_cmpint(egress_judge(policy, &target).reason, ==, rows[i].reason);
        target.port = 0;
        g_assert_cmpint(egress_judge(policy, &target).reason, ==, EGRESS_UNSUPPORTED);
    }
}

static void test_suggestions(void)
{
    static const struct {
        EgressTarget target;
        EgressReason reason;
        const char *rule;
    } rows[] = {
        { { EGRESS_TCP, "a.test", PUBLIC, 443 }, EGRESS_TOO_MANY, NULL },
        { { EGRESS_TCP, "", PUBLIC, 22 }, EGRESS_NOT_LISTED, "192.0.2.7:22" },
        { { EGRESS_TCP, "a.test", PRIVATE, 22 }, EGRESS_WRONG_PORT, "private:a.test:22" },
        { { EGRESS_TCP, "a.test", EGRESS_HOST, 80 }, EGRESS_WRONG_PORT, "private:a.test:80" },
        { { EGRESS_DNS, "a.test" }, EGRESS_NOT_LISTED, "a.test" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *rule = egress_suggest_rule(&rows[i].target, rows[i].reason);
        g_assert_cmpstr(rule, ==, rows[i].rule);
    }
}

static void test_refused_policies(void)
{
    static const struct {
        const char *text;
        size_t size;
    } rows[] = { { "", 0 }, { "any\0x", 5 }, { "deny a.test *", 13 } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(egress_policy_parse(reader_of(rows[i].text, rows[i].size), &error));
        g_assert_cmpstr(error_code(error), ==, "egress.invalid");
    }
}

static void test_which_rule_admits_a_name(void)
{
    static const char *const rows[][2] = {
        { "any", NULL },
        { "deny a.b.test *.test", "a.b.test" },
        { "deny *.b.test *.test", "*.b.test" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(EgressPolicy) policy = policy_of(rows[i][0]);
        g_autoptr(EgressNames) names = egress_names_new();
        EgressVerdict verdict = egress_names_charge(names, policy, "a.b.test");
        g_assert_cmpint(verdict.reason, ==, EGRESS_ALLOWED);
        g_assert_cmpstr(verdict.rule ? verdict.rule->text : NULL, ==, rows[i][1]);

        egress_names_bind(names, "a.b.test", PUBLIC + 1);
        EgressTarget elsewhere = { EGRESS_TCP, NULL, PUBLIC, 443 };
        g_assert_null(egress_names_judge(names, policy, &elsewhere).name);
    }
}

static void test_all_wildcards_share_a_budget(void)
{
    g_autoptr(EgressNames) names = egress_names_new();
    unsigned admitted = 0;
    for (unsigned domain = 0; domain < 33; domain++) {
        g_autofree char *text = g_strdup_printf("deny *.d%u.test", domain);
        g_autoptr(EgressPolicy) policy = policy_of(text);
        for (unsigned i = 0; i < EGRESS_WILDCARD_BUDGET; i++) {
            g_autofree char *name = g_strdup_printf("n%u.d%u.test", i, domain);
            admitted += egress_names_charge(names, policy, name).reason == EGRESS_ALLOWED;
        }
    }
    g_assert_cmpuint(admitted, ==, 32 * EGRESS_WILDCARD_BUDGET);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/egress/first-uncovered", test_first_uncovered);
    g_test_add_func("/egress/own-address", test_own_address);
    g_test_add_func("/egress/suggestions", test_suggestions);
    g_test_add_func("/egress/refused-policies", test_refused_policies);
    g_test_add_func("/egress/which-rule-admits-a-name", test_which_rule_admits_a_name);
    g_test_add_func("/egress/all-wildcards-share-a-budget", test_all_wildcards_share_a_budget);
    return g_test_run();
}
