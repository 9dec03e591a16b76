/* A target, a content type and a body on three lines: as a request, which survives the trip to the
 * daemon if it is a call; and the body as a broker's message, a permit and a URL. */
#include "rules/engine.h"
#include "rules/line.h"
#include "rules/url.h"

static const char rules[] =
    "tools: {t: {method: POST, host: a.test, path: '/{x}/{rest...}'}}\n"
    "rules: [{id: a, effect: allow, tool: t, when: {/n: {max: 5}, /p: {beneath: /w}}},\n"
    "        {id: b, effect: ask, tool: t, when: {/u: {any: {url_host: ['*.a.test']}}},\n"
    "         if_earlier: {tool: t, same: [/x], sum: /n, above: 3}}]";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup((const char *)bytes, size);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 3);
    if (g_strv_length(lines) < 3)
        return 0;
    Reader body = reader_of(lines[2], strlen(lines[2]));
    url_is_public(body);
    g_autoptr(Permits) permits = permits_new((uint8_t[PERMIT_KEY_SIZE]){ 0 });
    g_assert_false(permit_redeem(permits, lines[2], "digest", 0, NULL));
    g_autoptr(json_t) message = json_parse(body.at, body.left, NULL);
    rule_call_free(rule_call_from_json(message));

    g_auto(RuleLayers) layers = { { rule_set_parse("rules", rules, NULL) } };
    RuleRequest request = { "POST", "a.test", 443, lines[0], lines[1], NULL, body };
    g_autoptr(GError) error = NULL;
    g_autoptr(RuleCall) call = rule_call_from_http(&layers, &request, &error);
    g_assert_true(!call != !error);
    if (!call)
        return 0;
    g_autoptr(json_t) sent = rule_call_to_json(call);
    g_autoptr(RuleCall) heard = rule_call_from_json(sent);
    g_assert_true(json_equal(heard->as[LAYER_OWN].arguments, call->as[LAYER_OWN].arguments));
    g_autoptr(RuleEngine) engine = rule_engine_open(NULL, NULL);
    RuleQuestion question = { &layers, &(RuleCaller){ "l", "s", "s" }, heard };
    for (int i = 0; i < 2; i++)
        g_assert_true(rule_engine_decide(engine, &question, &(RuleDecision){ 0 }, NULL));
    return 0;
}
