/* What each condition makes of an argument, how URLs are read, and which files are refused. */
#include "rules/lint.h"
#include "rules/url.h"
#include "rules_support.h"

#define YES TRUTH_YES
#define NO TRUTH_NO
#define UNKNOWN TRUTH_UNKNOWN

static const struct {
    const char *condition, *arguments;
    Truth truth;
} conditions[] = {
    { "equals: b", "{'x': 'b'}", YES },
    { "equals: b", "{'x': 'a'}", NO },
    { "equals: b", "{}", UNKNOWN },
    { "equals: b", "{'x': ['b']}", UNKNOWN },
    { "equals: b", "{'x': null}", UNKNOWN },
    { "equals: b", "{'x': 'a', 'X': 'b'}", UNKNOWN },
    { "equals: 7", "{'x': 7.0}", YES },
    { "equals: 7", "{'x': '7'}", UNKNOWN },
    { "equals: 1234567890123456789", "{'x': 1234567890123456788}", NO },
    { "equals: 1234567890123456789", "{'x': 1234567890123456789.0}", UNKNOWN },
    { "equals: '7'", "{'x': '7'}", YES },
    { "equals: null", "{'x': null}", YES },
    { "equals: true", "{'x': false}", NO },
    { "equals: true", "{'x': 'true'}", UNKNOWN },
    { "equals: [a, 1]", "{'x': ['a', 1]}", YES },
    { "equals: [a, 1]", "{'x': ['a', '1']}", UNKNOWN },
    { "equals: {k: v}", "{'x': {'k': 'w'}}", NO },
    { "equals: [a, 1]", "{'x': ['a']}", NO },
    { "equals: {k: v}", "{'x': {}}", NO },
    { "equals: {k: v}", "{'x': {'K': 'v'}}", UNKNOWN },
    { "equals: b", "{'x': 'b', 'xy': 'a', 'é': 'a'}", YES },
    { "when: {/last: {present: true}}", "{'x': [1]}", UNKNOWN },
    { "not_equals: b", "{'x': 'a'}", YES },
    { "not_equals: b", "{'x': 1}", UNKNOWN },
    { "in: [a, b]", "{'x': 'b'}", YES },
    { "in: [a, b]", "{'x': 'c'}", NO },
    { "not_in: [a, b]", "{'x': 'c'}", YES },
    { "not_in: [a, b]", "{}", UNKNOWN },
    { "min: 1, max: 10", "{'x': 10}", YES },
    { "min: 1, max: 10", "{'x': 10.5}", NO },
    { "min: 1, max: 10", "{'x': 0}", NO },
    { "max: 10", "{'x': '5'}", UNKNOWN },
    { "max: 9007199254740992", "{'x': 9007199254740993}", NO },
    { "above: 1", "{'x': 1}", NO },
    { "below: 1", "{'x': 0.5}", YES },
    { "matches: 'web-[0-9]+'", "{'x': 'web-12'}", YES },
    { "matches: 'web-[0-9]+'", "{'x': 'web-12\\n'}", NO },
    { "matches: 'a|b'", "{'x': 'ab'}", NO },
    { "matches: '.*DROP.*'", "{'x': 'a\\nDROP'}", YES },
    { "matches: '(a+)+[bc]'", "{'x': 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'}", UNKNOWN },
    { "contains: '(?i)drop'", "{'x': 'a; DROP b'}", YES },
    { "contains: drop", "{'x': 5}", UNKNOWN },
    { "present: true", "{'x': null}", YES },
    { "present: true", "{}", NO },
    { "present: false", "{}", YES },
    { "present: false", "{'x[]': '1'}", UNKNOWN },
    { "present: true, equals: b", "{}", NO },
    { "each: {in: [a, b]}", "{'x': ['a', 'b']}", YES },
    { "each: {in: [a, b]}", "{'x': ['a', 'c']}", NO },
    { "each: {in: [a, b]}", "{'x': 'a'}", UNKNOWN },
    { "any: {equals: b}", "{'x': ['a', 'b']}", YES },
    { "any: {equals: b}", "{'x': []}", NO },
    { "any: {equals: b}", "{'x': ['a', ['b']]}", UNKNOWN },
    { "any: {when: {/to~1cc/0: {equals: b}}}", "{'x': [{'to/cc': ['b']}]}", YES },
    { "when: {/y: {present: true}}", "{'x': 'y'}", UNKNOWN },
    { "not: {beneath: /w}", "{'x': '/etc'}", YES },
    { "not: {beneath: /w}", "{}", UNKNOWN },
    { "beneath: /w/", "{'x': '/w'}", YES },
    { "beneath: /w", "{'x': '//w/./a/../b'}", YES },
    { "beneath: /", "{'x': '/w'}", YES },
    { "beneath: /w", "{'x': '/w/../etc'}", NO },
    { "beneath: /w", "{'x': '/work'}", NO },
    { "beneath: /w", "{'x': 'w/a'}", UNKNOWN },
    { "beneath: /w", "{'x': '/w/%2e%2e/etc'}", UNKNOWN },
    { "beneath: /w", "{'x': '/w/..\\\\etc'}", UNKNOWN },
    { "url: public", "{'x': 'https://example.test/'}", YES },
    { "url_host: ['*.example.test']", "{'x': 'https://A.example.test./'}", YES },
    { "url_host: [example.test]", "{'x': 'https://example.test@other.test/'}", NO },
    { "url_host: [git.test]", "{'x': 'https://g\\u0130t.test/'}", UNKNOWN },
    { "url_host: [git.test]", "{'x': 'https://gI\\u0307t.test/'}", UNKNOWN },
    { "url_host: [192.0.2.1]", "{'x': 'http://0xc0.0.513/'}", YES },
    { "url_host: [192.0.2.1]", "{'x': 'http://192.0.2.2/'}", NO },
    { "url_host: [example.test]", "{'x': 'http://192.0.2.1/'}", NO },
    { "url_host: [example.test]", "{'x': 'http://[2001:db8::1]/'}", NO },
    { "url_host: [example.test]", "{'x': 'ftp://example.test/'}", UNKNOWN },
};

static RuleEffect effect_under(const char *rules, const char *arguments)
{
    g_auto(RuleLayers) layers = { { rules_of(rules) } };
    g_autoptr(RuleEngine) engine = engine_at(NULL);
    return decide(engine, (RuleQuestion){ &layers, &(RuleCaller){ "l", "s", "s" } }, "t", arguments)
        .effect;
}

/* What cannot be told is caught by a deny, and is not enough for an allow. */
static void test_conditions(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(conditions); i++) {
        const char *condition = conditions[i].condition, *arguments = conditions[i].arguments;
        g_test_message("%s on %s", condition, arguments);
        g_autofree char *allow = g_strdup_printf(
            "rules: [{id: a, effect: allow, tool: t, when: {/x: {%s}}}]", condition);
        g_autofree char *deny =
            g_strdup_printf("rules: [{id: a, effect: allow, tool: '*'}, {id: d, effect: deny, "
                            "tool: t, when: {/x: {%s}}}]",
                            condition);
        g_assert_cmpint(effect_under(allow, arguments) == EFFECT_ALLOW, ==,
                        conditions[i].truth == YES);
        g_assert_cmpint(effect_under(deny, arguments) == EFFECT_ALLOW, ==,
                        conditions[i].truth == NO);
    }
}

static Truth is_public(const char *url)
{
    g_test_message("%s", url);
    return url_is_public(reader_of(url, strlen(url)));
}

static void test_urls(void)
{
    static const char *const public[] = {
        "https://example.test",
        "HTTP://Example.Test:8080/a?b#c",
        " http:\\\\example.test\\a ",
        "http://192.0.2.1/",
        "http://[2001:db8::1]:80/",
        "http://[::ffff:192.0.2.1]/",
        "https://bücher.example/",
        "http://127.0.0.1@example.test/",
        "http://example.test/@127.0.0.1",
        "http://[3fff::1]/",
        "http://[2003::1]/",
        "http://\u0915\u093f.example/",
    };
    static const char *const inward[] = {
        "file:///etc/passwd",
        "view-source:http://example.test",
        "data:,x",
        "gopher://example.test",
        "http://localhost",
        "http://LOCALHOST.:80",
        "http://a.localhost/",
        "http://intranet/",
        "http://0/",
        "http://0x/",
        "http://127.1",
        "http://127.0.0.1./",
        "http://2130706433",
        "http://017700000001",
        "http://0X7F.1",
        "http://%31%32%37.0.0.1/",
        "http://12\t7.0.0.\n1/",
        "http:127.0.0.1",
        "http:////127.0.0.1",
        "http://a:b@c@127.0.0.1:80/",
        "http://127.0.0.1#@a.test",
        "http://１２７。０．０．１/",
        "http://ⓛocalhost/",
        "http://10.0.0.1",
        "http://172.31.0.1",
        "http://192.168.1",
        "http://100.100.100.200",
        "http://169.254.169.254",
        "http://2852039166",
        "http://metadata.google.internal",
        "http://[::]",
        "http://[::1]",
        "http://[::127.0.0.1]",
        "http://[::ffff:7f00:1]",
        "http://[0:0:0:0:0:ffff:169.254.169.254]",
        "http://[64:ff9b::a00:1]",
        "http://[2002:7f00:1::]",
        "http://[fe80::1]",
        "http://[fd00:ec2::254]",
        "http://[2001::1]",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(public); i++)
        g_assert_cmpint(is_public(public[i]), ==, YES);
    for (size_t i = 0; i < G_N_ELEMENTS(inward); i++)
        g_assert_cmpint(is_public(inward[i]), ==, NO);
}

static void test_unreadable_urls(void)
{
    static const char *const unreadable[] = {
        "",
        "example.test",
        "//example.test",
        "http://",
        "http://a.test:65536",
        "http://a.test:8x",
        "http://1.2.3.4.5",
        "http://256.0.0.1",
        "http://4294967297",
        "http://a.09",
        "http://[::1%25lo]",
        "http://a.test\\@127.0.0.1/",
        "http://a.local\u00adhost",
        "http://a.local\ufe0fhost",
        "http://a.test%00",
        "http://a b.test",
        "http://a.localhost..",
        "http://.a.test",
        "http://a..test",
        "http://%ff.test",
        "http://[2001:db8::1",
        "http://[2001:db8::1]x",
        "http://[2001:db8::1]:x",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(unreadable); i++)
        g_assert_cmpint(is_public(unreadable[i]), ==, UNKNOWN);
    g_assert_cmpint(url_is_public(reader_of("http://a.test/\0", 15)), ==, UNKNOWN);
}

static void test_long_hosts(void)
{
    /* The last is short enough until NFKC spells each of its characters as four. */
    static const struct {
        const char *before, *unit, *after;
        size_t count;
    } hosts[] = {
        { "", "a", ".test", URL_MAX_HOST_SIZE },
        { "[", "0", "]", URL_MAX_HOST_SIZE },
        { "", "\u3389", ".test", URL_MAX_HOST_SIZE / 4 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
        g_autoptr(GString) url = g_string_append(g_string_new("http://"), hosts[i].before);
        for (size_t n = 0; n < hosts[i].count; n++)
            g_string_append(url, hosts[i].unit);
        g_assert_cmpint(is_public(g_string_append(url, hosts[i].after)->str), ==, UNKNOWN);
    }
}

#define RULE(rest) "version: 1\nrules:\n  - {id: a, effect: allow, tool: t, " rest "}"
#define TOOL(path) "{method: GET, host: a.test, path: '" path "'}"

static void test_mistakes(void)
{
    static const char *const cases[][2] = {
        { RULE("wen: {}"), "rules:3: unknown key 'wen'\nDid you mean 'when'?" },
        { RULE("when: "), "'when' has no value" },
        { RULE("when: {/x: }"), "'/x' has no value" },
        { RULE("when: {/x: {equals: }}"), "'equals' has no value" },
        { RULE("when: {/x: {}}"), "tests nothing" },
        { RULE("when: {x: {equals: 1}}"), "not a JSON Pointer" },
        { RULE("when: {/x: {matches: '('}}"), "not valid at offset" },
        { RULE("when: {/x: {min: 2, max: 1}}"), "no number is within" },
        { RULE("when: {/x: {max: ten}}"), "must be a number" },
        { RULE("when: {/x: {in: [a, 1]}}"), "differ in type" },
        { RULE("when: {/x: {url: private}}"), "not one of: public" },
        { RULE("when: {/x: {beneath: w}}"), "not an absolute path" },
        { RULE("if_earlier: {tool: t, sum: /x}"), "go together" },
        { RULE("if_earlier: {tool: t, within: soon}"), "'within'" },
        { RULE("if_earlier: {tool: t, within: 0s}"), "within no time" },
        { RULE("if_earlier: {tool: t, at_least: 0}"), "from 1 to" },
        { RULE("if_earlier: {tool: t, at_least: 1000001}"), "from 1 to" },
        { RULE("if_earlier: {tool: t, sum: /x, above: 1, at_least: 2}"), "both count and sum" },
        { RULE("if_earlier: {tool: 5}"), "a tool's name" },
        { RULE("if_earlier: {tool: [t, 'a b']}"), "a tool's name" },
        { RULE("when: {/x: {min: 1, below: 1}}"), "no number is within" },
        { RULE("when: {/x: {present: false, min: 1}}"), "can pass no other test" },
        { RULE("when: {/x: {url_host: ['https://a.test']}}"), "not a host" },
        { RULE("when: {/x: {url_host: [A.test]}}"), "not a host" },
        { "rules: [{id: 'a b', effect: deny, tool: t}]", "a b" },
        { "rules: []\ntools: {'a*': " TOOL("/") "}", "a tool's name" },
        { "rules: []\ntools: {a: {method: get, host: a.test, path: /}}", "not an HTTP method" },
        { "rules: []\ntools: {a: {method: 'G T', host: a.test, path: /}}", "not an HTTP method" },
        { "rules: []\ntools: {a: {method: GET, host: '*.test', path: /}}", "not a host" },
        { "rules: []\ntools: {a: " TOOL("/{a") "}", "not a tool's path" },
        { "rules: []\ntools: {a: " TOOL("/{a}/{a}") "}", "not a tool's path" },
        { "rules: []\ntools: {a: " TOOL("/{a b}") "}", "not a tool's path" },
        { "rules: []\ntools: {a: " TOOL("/{a...}/b") "}", "not a tool's path" },
        { "rules: []\ntools: {a: " TOOL("/a/..") "}", "not a tool's path" },
        { RULE("effect: deny"), "duplicate key 'effect'" },
        { RULE("") "\n  - {id: a, effect: deny, tool: t}", "two rules have the ID 'a'" },
        { "rules: [{id: default-deny, effect: deny, tool: t}]", "built-in" },
        { "version: 2\nrules: []", "version 1" },
        { "rules: []\ntools: {a: " TOOL("/a{b}") "}", "not a tool's path" },
        { "rules: []\ntools: {a: " TOOL("/m/{id}") ", b: " TOOL("/m/all") "}", "both 'a' and 'b'" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(rule_set_parse("rules", cases[i][0], &error));
        g_test_message("%s", error->message);
        g_assert_true(error_is(error, "rules.invalid") && strstr(error->message, cases[i][1]));
    }
}

static void test_endless_nesting(void)
{
    g_autoptr(GString) text = g_string_new("rules: [{id: a, effect: deny, tool: t, when: {/x: ");
    for (int i = 0; i < 1000; i++)
        g_string_append(text, "{not: ");
    g_autoptr(GError) error = NULL;
    g_assert_null(rule_set_parse("rules", text->str, &error));
    g_assert_nonnull(strstr(error->message, "nested"));
}

static void test_document_survives_the_api(void)
{
    g_autoptr(RuleSet) set =
        rules_of(RULE("when: {/x: {in: [\"é😀\\x85\\x7f\", '1']}, /y: {max: 0.1}}"));
    g_autoptr(RuleSet) again = rule_set_new(rule_set_document(set), NULL);
    g_assert_cmpstr(rule_set_digest(again), ==, rule_set_digest(set));
    g_autoptr(json_t) loose = json_of("{'rules': [{'id': 5, 'effect': 'deny', 'tool': 't'}]}");
    g_assert_null(rule_set_new(loose, NULL));
}

static void test_warnings(void)
{
    static const char *const cases[][2] = {
        { "{id: b, effect: deny, tool: reed}", "did you mean 'read'?" },
        { "{id: b, effect: deny, tool: '*'}", "'b' denies every such call" },
        { "{id: b, effect: deny, tool: read, when: {/nmae: {equals: x}}}", "has {name}" },
        { "{id: b, effect: deny, tool: read, unless_earlier: {tool: s__t}}",
          "which no rule allows" },
        { "{id: b, effect: deny, tool: read, when: {/name: {equals: x}}}", "[]" },
        { "{id: b, effect: deny, tool: read, when: {/names: {equals: x}}}", "has {name}" },
        { "{id: b, effect: deny, tool: read, when: {/nam: {equals: x}}}", "has {name}" },
        { "{id: b, effect: deny, tool: read, when: {/namesake: {equals: x}}}", "[]" },
        { "{id: b, effect: deny, tool: read, when: {/id: {equals: x}}}", "[]" },
        { "{id: b, effect: deny, tool: read, when: {'': {equals: x}}}", "[]" },
        { "{id: b, effect: allow, tool: s__t, when: {/nmae: {equals: x}}}", "[]" },
        { "{id: b, effect: allow, tool: read, if_earlier: {tool: read}}", "trusts other forks" },
        { "{id: b, effect: allow, tool: read, unless_earlier: {tool: read}}", "misses what other" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf(
            "tools: {read: " TOOL("/{name}") "}\nrules: [{id: a, effect: allow, tool: read}, %s]",
            cases[i][0]);
        g_autoptr(RuleSet) set = rules_of(text);
        g_autoptr(json_t) warnings = rule_set_lint(set);
        g_autofree char *all = json_canonical(warnings);
        g_test_message("%s", all);
        g_assert_nonnull(strstr(all, cases[i][1]));
    }

    g_autoptr(RuleSet) bare =
        rules_of("rules: [{id: a, effect: allow, tool: '*'}, {id: b, effect: deny, tool: exec}]");
    g_autoptr(json_t) warnings = rule_set_lint(bare);
    g_assert_nonnull(strstr(json_string_value(json_array_get(warnings, 0)), "kosa8__exec"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/conditions", test_conditions);
    g_test_add_func("/rules/urls", test_urls);
    g_test_add_func("/rules/unreadable-urls", test_unreadable_urls);
    g_test_add_func("/rules/long-hosts", test_long_hosts);
    g_test_add_func("/rules/mistakes", test_mistakes);
    g_test_add_func("/rules/endless-nesting", test_endless_nesting);
    g_test_add_func("/rules/document-survives-the-api", test_document_survives_the_api);
    g_test_add_func("/rules/warnings", test_warnings);
    return g_test_run();
}
