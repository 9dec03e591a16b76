/* Whole rule files: their limits, their tools, and their way to a broker. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "rules/line.h"
#include "rules/lint.h"
#include "rules_support.h"

#define DIGEST "0000000000000000000000000000000000000000000000000000000000000000"
#define TOOLS "tools: {read: {method: GET, host: a.test, path: '/{name}/{names}'}}\n"

static void test_overlaps(void)
{
    static const struct {
        const char *host, *path, *other_host, *other_path;
        bool overlap;
    } rows[] = {
        { "a.test", "/a", "b.test", "/a", false },
        { "a.test:1", "/a", "a.test:2", "/a", false },
        { "a.test:1", "/a", "a.test:1", "/A", true },
        { "a.test:1", "/a", "a.test", "/a", true },
        { "a.test", "/a", "a.test", "/a/b", false },
        { "a.test", "/{x}", "a.test", "/a", true },
        { "a.test", "/{x}", "a.test", "/", false },
        { "a.test", "/{x...}", "a.test", "/a/b", true },
        { "a.test", "/{x...}", "a.test", "/", false },
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(rows); i++) {
        const char *format = "{method: GET, host: '%s', path: '%s'}";
        g_autofree char *one = g_strdup_printf(format, rows[i / 2].host, rows[i / 2].path);
        g_autofree char *other =
            g_strdup_printf(format, rows[i / 2].other_host, rows[i / 2].other_path);
        g_autofree char *text = g_strdup_printf("rules: []\ntools: {a: %s, b: %s}",
                                                i % 2 ? one : other, i % 2 ? other : one);
        g_autoptr(GError) error = NULL;
        g_autoptr(RuleSet) set = rule_set_parse("rules", text, &error);
        g_assert_cmpint(set == NULL, ==, rows[i / 2].overlap);
        g_assert_true(set || strstr(error->message, "could be both"));
    }
}

static void test_limits(void)
{
    static const struct {
        const char *before, *unit, *after;
        unsigned count;
        const char *complaint;
    } rows[] = {
        { "rules: [", "{id: r%u, effect: deny, tool: t},", "]", RULES_MAX_RULES + 1, "1000 rules" },
        { "rules: []\ntools: {", "t%u: {method: GET, host: a, path: /},", "}", RULES_MAX_TOOLS + 1,
          "1000 tools" },
        { "rules: [{id: a, effect: deny, tool: t", "%u", "}]", 200, "a tool's name" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) text = g_string_new(rows[i].before);
        for (unsigned n = 0; n < rows[i].count; n++)
            g_string_append_printf(text, rows[i].unit, n);
        g_autoptr(GError) error = NULL;
        g_assert_null(rule_set_parse("rules", g_string_append(text, rows[i].after)->str, &error));
        g_assert_nonnull(strstr(error->message, rows[i].complaint));
    }

    g_autofree char *filler = g_strnfill(RULES_MAX_FILE_SIZE, 'a');
    g_autoptr(json_t) large = json_pack("{s[s]}", "rules", filler);
    g_autoptr(GError) error = NULL;
    g_assert_null(rule_set_new(large, &error));
    g_assert_nonnull(strstr(error->message, "256 KiB"));
    g_autoptr(json_t) malformed = json_of("{'rules': 1}");
    g_assert_null(rule_set_new(malformed, NULL));
    g_assert_null(rule_set_new(NULL, NULL));
}

static void test_loading(void)
{
    g_autofree char *folder = g_dir_make_tmp("kosa8-rules-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "rules.yaml", NULL);
    g_assert_null(rule_set_load(path, NULL));
    g_assert_true(g_file_set_contents(path, TOOLS "rules: []", -1, NULL));
    RuleSet *loaded = rule_set_load(path, NULL);
    g_autoptr(RuleSet) shared = rule_set_ref(loaded);
    rule_set_unref(loaded);
    g_assert_true(rule_set_names_host(shared, NULL));
    g_assert_null(rule_set_ref(NULL));
    g_assert_true(path_remove(folder, NULL));
}

static void test_warnings_about_the_whole_file(void)
{
    static const char *const rows[][2] = {
        { "rules: []", "['there are no rules, so every call is denied']" },
        { TOOLS "rules: [{id: a, effect: deny, tool: read}]", "[]" },
        { TOOLS "rules: [{id: a, effect: allow, tool: s__t}]",
          "['no rule allows 'read', so every call to it is denied']" },
        { TOOLS "rules: [{id: a, effect: allow, tool: read, when: {/Name: {min: 1}}}]",
          "['rule 'a' tests /Name, but the path of 'read' has {name}']" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(RuleSet) set = rules_of(rows[i][0]);
        g_autoptr(json_t) warnings = rule_set_lint(set);
        g_autofree char *text = g_strdelimit(json_canonical(warnings), "\"", '\'');
        g_assert_cmpstr(text, ==, rows[i][1]);
    }
}

static void test_requests_that_no_tool_can_read(void)
{
    static const char *const rows[][2] = { { "/a", RULE_NO_TOOL }, { "/a/b", RULE_UNREADABLE } };
    g_auto(RuleLayers)
        layers = { { rules_of("rules: []\ntools: {a: {method: GET, host: a.test, path: /a},"
                              " b: {method: GET, host: b.test, path: '/{id}/{ID}'}}") } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(rule_call_from_http(
            &layers, &(RuleRequest){ "GET", "b.test", 443, rows[i][0] }, &error));
        g_assert_cmpstr(rule_for_refusal(error), ==, rows[i][1]);
    }
}

static void test_layers_cross_the_line(void)
{
    int pair[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    g_auto(RuleLayers) sent = { { NULL, rules_of(TOOLS "rules: []") } }, received = { 0 };
    g_autoptr(json_t) documents = rule_layers_to_json(&sent, false);
    g_autofree char *text = json_canonical(documents);
    g_assert_true(rule_line_send(pair[0], text));
    g_autoptr(json_t) message = rule_line_receive(pair[1]);
    g_assert_true(rule_layers_from_json(message, &received));

    g_autoptr(json_t) digests = rule_layers_to_json(&received, true);
    g_autoptr(json_t) expected = json_pack("[ns]", rule_set_digest(sent.sets[LAYER_POLICY]));
    g_assert_true(json_equal(digests, expected));
    g_auto(RuleLayers) none = { 0 };
    g_assert_false(rule_layers_from_json(digests, &none));
    g_assert_true(rule_layers_from_json(NULL, &none));
    g_assert_false(rule_layers_name_host(&none, NULL));

    close(pair[1]);
    g_assert_false(rule_line_send(pair[0], text));
    close(pair[0]);
}

static void test_broken_messages(void)
{
    static const struct {
        const char *bytes;
        size_t size;
    } rows[] = { { "\0\0", 2 }, { "\0\0\0\3{}", 6 }, { "\0\200\0\1{}", 6 }, { "\0\0\0\1{}", 6 } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        int pair[2];
        g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
        g_assert_cmpint(write(pair[0], rows[i].bytes, rows[i].size), ==, rows[i].size);
        close(pair[0]);
        g_assert_null(rule_line_receive(pair[1]));
        close(pair[1]);
    }
}

static void test_calls_from_a_broker(void)
{
    static const struct {
        const char *digest;
        size_t name_length; /* 0 for no tool */
        bool is_read;
    } rows[] = {
        { DIGEST, RULES_MAX_TOOL_LENGTH, true },
        { DIGEST, RULES_MAX_TOOL_LENGTH + 1 },
        { DIGEST, 0 },
        { "0", 1 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *tool = g_strnfill(rows[i].name_length, 't');
        g_autoptr(json_t) json = json_pack("{ss s[{}{ss* s{}}]}", "digest", rows[i].digest, "as",
                                           "tool", *tool ? tool : NULL, "arguments");
        g_autoptr(RuleCall) call = rule_call_from_json(json);
        g_assert_cmpstr(call ? rule_call_reading(call, LAYER_OWN)->tool : NULL, ==,
                        rows[i].is_read ? tool : NULL);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/overlaps", test_overlaps);
    g_test_add_func("/rules/limits", test_limits);
    g_test_add_func("/rules/loading", test_loading);
    g_test_add_func("/rules/warnings-about-the-whole-file", test_warnings_about_the_whole_file);
    g_test_add_func("/rules/requests-that-no-tool-can-read", test_requests_that_no_tool_can_read);
    g_test_add_func("/rules/line/layers", test_layers_cross_the_line);
    g_test_add_func("/rules/line/broken-messages", test_broken_messages);
    g_test_add_func("/rules/line/calls", test_calls_from_a_broker);
    return g_test_run();
}
