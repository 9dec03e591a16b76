/* How an HTTP request becomes a call, and what a permit is good for. */
#include "rules_support.h"

#define JSON "application/json"
#define FORM "application/x-www-form-urlencoded"

static const char rules[] =
    "tools:\n"
    "  read: {method: GET, host: a.test, path: '/m/{id}'}\n"
    "  file: {method: GET, host: 'a.test:443', path: '/f/{path...}'}\n"
    "  act: {method: POST, host: a.test, path: '/m/{id}/act'}\n"
    "rules:\n"
    "  - {id: a, effect: allow, tool: read,\n"
    "     when: {/limit: {max: 9}, /all: {equals: false}}}\n"
    "  - {id: b, effect: deny, tool: act,\n"
    "     when: {/p: {present: true}, /q: {not: {equals: 1}},\n"
    "            /r: {equals: []}, /s: {equals: x}},\n"
    "     if_earlier: {tool: act, when: {/t: {min: 1}}, sum: /u, above: 1}}\n";

static const struct {
    const char *method, *target, *type, *body;
    const char *expected; /* the tool and its arguments, or the rule that refuses */
} cases[] = {
    { "GET", "/m/%61%20b?q=x+y&flag", NULL, "", "read {'flag':'','id':'a b','q':'x y'}" },
    { "GET", "/m/7?limit=5&all=false", NULL, "", "read {'all':false,'id':'7','limit':5}" },
    { "GET", "/m/7?limit=05&f[a]=1&f[b]=2", NULL, "",
      "read {'f[a]':'1','f[b]':'2','id':'7','limit':'05'}" },
    { "GET", "/f/a/b.txt", NULL, "", "file {'path':'a/b.txt'}" },
    { "POST", "/m/a/act", JSON "; charset=UTF-8", "{'n':[1]}", "act {'id':'a','n':[1]}" },
    { "POST", "/m/a/act", FORM, "n=1", "act {'id':'a','n':'1'}" },
    { "POST", "/m/a/act", NULL, "", "act {'id':'a'}" },
    { "POST", "/m/a/act?&&", "application/a+json", "{}", "act {'id':'a'}" },
    { "POST", "/m/a/act", FORM, "p=true&q=1&r=1&s=1&t=1&u=1",
      "act {'id':'a','p':'true','q':1,'r':'1','s':'1','t':1,'u':1}" },

    { "DELETE", "/m/a", NULL, "", RULE_NO_TOOL },
    { "GET", "/M/a", NULL, "", RULE_NO_TOOL },
    { "GET", "/m/a/", NULL, "", RULE_NO_TOOL },
    { "GET", "/m/", NULL, "", RULE_NO_TOOL },
    { "GET", "/", NULL, "", RULE_NO_TOOL },
    { "GET", "/m", NULL, "", RULE_NO_TOOL },

    { "GET", "/m/a?id=b", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?ID=b", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?id[]=b", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?q[]=1&q=2", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?q=1&%71=1", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?q=1;id=b", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?q=%ff", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?_method=DELETE", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?%ff=1", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?[id]=b", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a?q=1#", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/%20a", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a%20", NULL, "", RULE_UNREADABLE },
    { "POST", "/m/a/act", "application/xml", "{}", RULE_UNREADABLE },
    { "GET", "/m/..", NULL, "", RULE_UNREADABLE },
    { "GET", "/f/a/%2e%2e/b", NULL, "", RULE_UNREADABLE },
    { "GET", "//m/a", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a%2fact", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/%2562", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/b;x", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/b%00", NULL, "", RULE_UNREADABLE },
    { "GET", "/m/a", JSON, "{'limit':1}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "{'id':'a'}", RULE_UNREADABLE },
    { "POST", "/m/a/act?n=1", JSON, "{'n':1}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "{'o':{'n':1,'\\u006e':2}}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "{'n':1,'N':2}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "{'n':1} {'n':2}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "{'n':'a\\u0000'}", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON, "[1]", RULE_UNREADABLE },
    { "POST", "/m/a/act", JSON "; charset=utf-7", "{}", RULE_UNREADABLE },
    { "POST", "/m/a/act", FORM ", " JSON, "{}", RULE_UNREADABLE },
    { "POST", "/m/a/act", FORM, "{'x':'&n=1&','n':2}", RULE_UNREADABLE },
    { "POST", "/m/a/act", "text/plain", "{}", RULE_UNREADABLE },
    { "POST", "/m/a/act", NULL, "{}", RULE_UNREADABLE },
};

static char *read_as(const RuleRequest *request)
{
    g_auto(RuleLayers) layers = { { rules_of(rules) } };
    g_autoptr(GError) error = NULL;
    g_autoptr(RuleCall) call = rule_call_from_http(&layers, request, &error);
    if (!call)
        return g_strdup(rule_for_refusal(error));
    g_autofree char *arguments = json_canonical(call->as[LAYER_OWN].arguments);
    return g_strconcat(call->as[LAYER_OWN].tool, " ", g_strdelimit(arguments, "\"", '\''), NULL);
}

static void expect(RuleRequest request, const char *expected)
{
    g_autofree char *found = read_as(&request);
    g_assert_cmpstr(found, ==, expected);
}

static void test_requests(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *body = g_strdelimit(g_strdup(cases[i].body), "'", '"');
        g_test_message("%s %s %s", cases[i].method, cases[i].target, body);
        expect((RuleRequest){ cases[i].method, "a.test", 443, cases[i].target, cases[i].type, NULL,
                              reader_of(body, strlen(body)) },
               cases[i].expected);
    }
    expect((RuleRequest){ "GET", "a.test", 80, "/m/a" }, "read {'id':'a'}");
    expect((RuleRequest){ "GET", "a.test", 80, "/f/a" }, RULE_NO_TOOL);
    expect((RuleRequest){ "GET", "b.test", 443, "/m/a" }, RULE_NO_TOOL);
    expect((RuleRequest){ "POST", "a.test", 443, "/m/a/act", JSON, "gzip", reader_of("{}", 2) },
           RULE_UNREADABLE);
    expect((RuleRequest){ "POST", "a.test", 443, "/m/a/act", JSON, "Identity", reader_of("{}", 2) },
           "act {'id':'a'}");
    expect((RuleRequest){ "POST", "a.test", 443, "/m/a/act", FORM, NULL, reader_of("n=\0", 3) },
           RULE_UNREADABLE);
}

static void test_large_bodies(void)
{
    g_autoptr(GString) many = g_string_new(NULL);
    for (int i = 0; i < 10000; i++)
        g_string_append_printf(many, "n%d&", i);
    g_autofree char *long_one = g_strnfill(RULES_MAX_BODY_SIZE + 1, '&');
    const char *bodies[] = { many->str, long_one };
    g_auto(RuleLayers) layers = { { rules_of(rules) } };
    for (size_t i = 0; i < G_N_ELEMENTS(bodies); i++) {
        g_autoptr(GError) error = NULL;
        RuleRequest request = { "POST", "a.test", 443, "/m/a/act", FORM };
        request.body = reader_of(bodies[i], strlen(bodies[i]));
        g_assert_null(rule_call_from_http(&layers, &request, &error));
        g_assert_cmpstr(error_code(error), ==, "rules.too_large");
    }
}

static void test_digest_covers_every_field(void)
{
    const RuleRequest requests[] = {
        { "GET", "a.test", 443, "/a" },
        { "PUT", "a.test", 443, "/a" },
        { "GET", "b.test", 443, "/a" },
        { "GET", "a.test", 444, "/a" },
        { "GET", "a.test", 443, "/a?" },
        { "GET", "a.test", 443, "/a", "?" },
        { "GET", "a.test", 443, "/a", NULL, NULL, { (const uint8_t *)"?", 1 } },
    };
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        char digest[DIGEST_HEX_LENGTH + 1];
        rule_request_digest(&requests[i], digest);
        g_assert_true(g_hash_table_add(seen, g_strdup(digest)));
    }
}

static void test_permits(void)
{
    const int64_t now = 1000000;
    g_autoptr(Permits) permits = permits_new((uint8_t[PERMIT_KEY_SIZE]){ 1 });
    g_autoptr(Permits) strangers = permits_new((uint8_t[PERMIT_KEY_SIZE]){ 2 });
    char permit[PERMIT_SIZE], other[PERMIT_SIZE];
    permit_issue(permits, "call", now, permit);
    g_assert_false(permit_redeem(permits, NULL, "call", now, NULL));
    g_assert_false(permit_redeem(permits, permit, "another", now, NULL));
    g_assert_false(permit_redeem(strangers, permit, "call", now, NULL));
    g_assert_false(permit_redeem(permits, permit, "call", now + 5001, NULL));
    for (size_t i = 0; permit[i]; i++) {
        memcpy(other, permit, sizeof other);
        other[i] = permit[i] == '1' ? '0' : '1';
        g_assert_false(permit_redeem(permits, other, "call", now + 100, NULL));
    }
    static const char *const malformed[] = {
        "1.5",
        "1.x.0.0",
        "1.1000000000000000000000.0.0",
        "1.5.000000000000000000000000000000000.0",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(malformed); i++)
        g_assert_false(permit_redeem(permits, malformed[i], "call", now, NULL));
    g_assert_false(permit_redeem(permits, permit, "call", now - 1, NULL));
    g_assert_true(permit_redeem(permits, permit, "call", now + 5000, NULL));
    g_assert_false(permit_redeem(permits, permit, "call", now + 5000, NULL));

    /* Once it has been forgotten, a clock that goes back must not revive it. */
    permit_issue(permits, "call", now + 9000, other);
    g_assert_true(permit_redeem(permits, other, "call", now + 9000, NULL));
    g_assert_false(permit_redeem(permits, permit, "call", now + 1, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/requests", test_requests);
    g_test_add_func("/rules/large-bodies", test_large_bodies);
    g_test_add_func("/rules/digest-covers-every-field", test_digest_covers_every_field);
    g_test_add_func("/rules/permits", test_permits);
    return g_test_run();
}
