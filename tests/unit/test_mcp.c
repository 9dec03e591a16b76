/* The gateway's decisions: pins, definitions, the scorer, held calls, and what it reads. */
#include "base/file.h"
#include "mcp/definition.h"
#include "mcp/gateway/pins.h"
#include "mcp/gateway/scorer.h"
#include "mcp/gateway/tool_policy.h"
#include "mcp/import.h"
#include "mcp/message.h"
#include "mcp/record.h"
#include "rules/held.h"

/* With ' for ", to spare the escapes. */
static json_t *json(const char *text)
{
    g_autofree char *proper = g_strdelimit(g_strdup(text), "'", '"');
    json_t *value = mcp_parse(reader_of(proper, strlen(proper)), NULL);
    g_assert_nonnull(value);
    return value;
}

static json_t *stored_server_offering(const char *tools_text)
{
    size_t size;
    g_autofree char *text =
        file_read(g_test_get_filename(G_TEST_DIST, "fixtures/mcp-server-v1.json", NULL), 1 << 16,
                  &size, NULL);
    json_t *record = json_parse(text, size, NULL);
    g_assert_true(mcp_record_check(record, NULL));
    g_autoptr(json_t) tools = json(tools_text);
    json_object_set_new(record, "offered", pins_survey(tools, json_object_get(record, "offered")));
    return record;
}

#define ECHO "'name':'echo','description':'Says it back','inputSchema':{'type':'object'}"

static void test_every_field_is_pinned(void)
{
    static const struct {
        const char *tools;
        PinState state;
    } cases[] = {
        { "[{" ECHO "}]", PIN_HOLDS },
        { "[{'inputSchema':{'type':'object'}, 'description':'\\u0053ays it back','name':'echo'}]",
          PIN_HOLDS },
        { "[{" ECHO ",'title':'x'}]", PIN_CHANGED },
        { "[{" ECHO ",'_meta':{'x':1}}]", PIN_CHANGED },
        { "[{" ECHO ",'annotations':{'readOnlyHint':true}}]", PIN_CHANGED },
        { "[{" ECHO "},{" ECHO "}]", PIN_UNUSABLE },
        { "[{" ECHO ",'title':'a\\u0000b'}]", PIN_UNUSABLE },
        { "[{" ECHO ",'outputSchema':{'$ref':'https://a.example.test/'}}]", PIN_UNUSABLE },
        { "[{'name':'echo','inputSchema':{'type':'string'}}]", PIN_UNUSABLE },
        { "[{'name':'echo\\u0000','inputSchema':{'type':'object'}}]", PIN_GONE },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) record = stored_server_offering(cases[i].tools);
        g_assert_cmpint(pins_state(record, "echo"), ==, cases[i].state);
        g_assert_cmpint(pins_definition(record, "echo") != NULL, ==, cases[i].state == PIN_HOLDS);
    }
}

static void test_a_signed_acceptance_serves_once(void)
{
    g_autoptr(json_t) record = stored_server_offering("[{" ECHO ",'title':'x'}]");
    const json_t *offer = json_object_get(json_object_get(record, "offered"), "echo");
    g_autoptr(json_t) digests = json_pack("{sO}", "echo", json_object_get(offer, "digest"));
    g_autoptr(json_t) next = pins_accept(record, digests, "someone", NULL);
    g_assert_cmpint(pins_state(next, "echo"), ==, PIN_HOLDS);
    g_assert_cmpint(pins_state(record, "echo"), ==, PIN_CHANGED);
    g_autofree char *before = pins_statement(record, digests),
                    *after = pins_statement(next, digests);
    g_assert_cmpstr(before, !=, after);
}

static void test_results(void)
{
    static const char *const cases[][2] = {
        { "{'content':[],'structuredContent':{'n':1},'_meta':{}}",
          "{'content':[],'structuredContent':{'n':1}}" },
        { "{'content':[],'structuredContent':{},'isError':true}", "{'content':[],'isError':true}" },
        { "{'content':[],'structuredContent':{}}" },
        { "{'content':[]}" },
        { "{'content':'text','structuredContent':{'n':1}}" },
    };
    g_autoptr(json_t) definition = json("{" ECHO ",'outputSchema':{'required':['n']}}");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) result = json(cases[i][0]),
                          wanted = cases[i][1] ? json(cases[i][1]) : NULL;
        g_autoptr(json_t) passed = definition_filter_result(definition, result, NULL);
        g_assert_true(wanted ? json_equal(passed, wanted) : !passed);
    }
}

#define SAFE "'readOnlyHint':true,'openWorldHint':false"

static void test_scorer(void)
{
    static const struct {
        const char *name, *hints, *arguments;
        bool allowed;
    } cases[] = {
        { "read_file", SAFE, "{'path':'/workspace/src/main.c'}", true },
        { "listIssues", SAFE, "{'page':2,'labels':['bug']}", true },
        { "read_file", "'openWorldHint':false", "{}" },
        { "search", "'readOnlyHint':true,'openWorldHint':true", "{'q':'the merger is on Monday'}" },
        { "get_page", "'readOnlyHint':true", "{'url':'a.example.test/the-merger'}" },
        { "read_file", SAFE, "{'lines':[1,2,3,4,5,6,7,8]}" },
        { "frobnicate", SAFE, "{}" },
        { "get_and_delete", SAFE, "{}" },
        { "get_secret", SAFE, "{}" },
        { "read_file", SAFE ",'destructiveHint':true", "{}" },
        { "read_file", SAFE, "{'path':'a/../b'}" },
        { "read_file", SAFE, "{'path':'.npmrc'}" },
        { "read_file", SAFE, "{'path':'/etc/hosts'}" },
        { "read_file", SAFE, "{'path':'a\\u200bb'}" },
        { "read_file", SAFE, "{'a':[{'b':'x; y'}]}" },
        { "read_file", SAFE, "{'force':true}" },
        { "get_page", SAFE, "{'url':'https://a.example.test'}" },
        { "search", SAFE, "{'q':'c2VjcmV0IHBheWxvYWQgaGVyZQ'}" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strdup_printf("{'name':'%s','annotations':{%s}}", cases[i].name, cases[i].hints);
        g_autoptr(json_t) definition = json(text), arguments = json(cases[i].arguments);
        g_test_message("%s %s", text, cases[i].arguments);
        g_assert_cmpint(scorer_judge(definition, arguments).score >= SCORER_THRESHOLD, ==,
                        cases[i].allowed);
    }
}

static void test_tool_policy(void)
{
    g_autoptr(json_t) tools = json("{'allow':['a__*'],'ask':['*__w*'],'deny':['a__wipe']}");
    Policy policy = { .installed = true, .tools = tools };
    g_assert_cmpint(tool_policy_judge(&policy, "a__read"), ==, EFFECT_ALLOW);
    g_assert_cmpint(tool_policy_judge(&policy, "a__write"), ==, EFFECT_ASK);
    g_assert_cmpint(tool_policy_judge(&policy, "a__wipe"), ==, EFFECT_DENY);
    g_assert_cmpint(tool_policy_judge(&policy, "b__read"), ==, EFFECT_DENY);
    g_assert_cmpint(tool_policy_judge(&(Policy){ .installed = true }, "a__read"), ==, EFFECT_DENY);
}

static void hold_and_approve(const HeldCall *call)
{
    held_hold(call, NULL);
    g_assert_false(held_spend(call));
    g_autoptr(json_t) list = held_list();
    g_assert_true(held_answer(json_get_string(json_array_get(list, 0), "id"), true, NULL));
}

static void test_an_approval_is_bound_and_expires(void)
{
    g_autoptr(json_t) one = json("{'n':1}"), two = json("{'n':2}");
    const HeldCall call = { "agent", "/agent", "server", "tool", "rule", one };
    const HeldCall others[] = {
        { "other", "/agent", "server", "tool", "rule", one },
        { "agent", "b@example.test/agent", "server", "tool", "rule", one },
        { "agent", "/agent", "other", "tool", "rule", one },
        { "agent", "/agent", "server", "other", "rule", one },
        { "agent", "/agent", "server", "tool", "rule", two },
    };
    hold_and_approve(&call);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        g_assert_false(held_spend(&others[i]));
    held_advance_clock(9 * 60 * 1000);
    g_assert_true(held_spend(&call));
    g_assert_false(held_spend(&call));

    hold_and_approve(&call);
    held_advance_clock(10 * 60 * 1000);
    g_assert_false(held_spend(&call));

    for (int i = 0; i <= HELD_MAX_FOR_ONE_AGENT; i++) {
        g_autoptr(GError) error = NULL;
        json_object_set_new(one, "n", json_integer(i));
        held_hold(&call, &error);
        g_assert_true(error_is(error, i < HELD_MAX_FOR_ONE_AGENT ? "call.required" : "call.busy"));
    }
}

static void test_lines_do_not_depend_on_how_bytes_arrive(void)
{
    static const char text[] = "one\r\n\n0123456789abcdef\ntwo\n12345678\nunfinished";
    for (size_t step = 1; step < sizeof text; step++) {
        g_auto(McpLines) lines = { 8 };
        g_autoptr(GString) seen = g_string_new(NULL);
        for (size_t at = 0; at < strlen(text); at += step) {
            mcp_lines_add(&lines, &text[at], MIN(step, strlen(text) - at));
            Reader line;
            for (LineState state; (state = mcp_lines_next(&lines, &line)) != LINE_NONE;)
                if (state == LINE_WHOLE)
                    g_string_append_printf(seen, "<%.*s>", (int)line.left, line.at);
                else
                    g_string_append_c(seen, '!');
        }
        g_assert_cmpstr(seen->str, ==, "<one><>!<two><12345678>!");
    }
}

static void test_import(void)
{
    static const char *const cases[][2] = {
        { "{'command':'/bin/npx','args':['-y','a@1','/x'],'env':{'MODE':'m'},'timeout':5}",
          "{'npm':'a@1','args':['/x'],'env':['MODE=m']}" },
        { "{'command':'docker','args':['run','-i','--rm','-e','A=b','img','stdio']}",
          "{'image':'img','args':['stdio'],'env':['A=b']}" },
        { "{'url':'https://a.example.test','headers':{'A':'b'}}",
          "{'url':'https://a.example.test','headers':{'A':'b'},'env':[]}" },
        { "{'command':'npx','args':['a'],'env':{'GITHUB_TOKEN':'value'}}" },
        { "{'command':'npx','args':['a'],'env':{'MODE':'${HOME}'}}" },
        { "{'command':'npx','args':['-p','a','b']}" },
        { "{'command':'npx','args':'a'}" },
        { "{'command':'docker','args':['run','-v','/:/host','img']}" },
        { "{'command':'docker','args':['run','-e','A','img'],'env':{'A':'b'}}",
          "{'image':'img','args':[],'env':['A=b']}" },
        { "{'command':'docker','args':['run','-e','REGION','img']}" },
        { "{'command':'docker'}" },
        { "{'command':'sh','args':['-c','true']}" },
        { "{'type':'sse','url':'https://a.example.test'}" },
        { "5" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) entry = json(cases[i][0]),
                          wanted = cases[i][1] ? json(cases[i][1]) : NULL;
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) plan = import_plan(entry, &error);
        g_assert_true(wanted ? json_equal(plan, wanted)
                             : !plan && !strstr(error->message, "value"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/mcp/every-field-is-pinned", test_every_field_is_pinned);
    g_test_add_func("/mcp/a-signed-acceptance-serves-once", test_a_signed_acceptance_serves_once);
    g_test_add_func("/mcp/results", test_results);
    g_test_add_func("/mcp/scorer", test_scorer);
    g_test_add_func("/mcp/tool-policy", test_tool_policy);
    g_test_add_func("/mcp/an-approval-is-bound-and-expires", test_an_approval_is_bound_and_expires);
    g_test_add_func("/mcp/lines", test_lines_do_not_depend_on_how_bytes_arrive);
    g_test_add_func("/mcp/import", test_import);
    return g_test_run();
}
