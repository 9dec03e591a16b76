/* What a server sends: whatever is offered for pinning can be stored, shown and enforced. */
#include "mcp/definition.h"
#include "mcp/gateway/pins.h"
#include "mcp/upstream/answer.h"

static void examine(const json_t *result)
{
    g_autoptr(json_t) offered = pins_survey(json_object_get(result, "tools"), NULL);
    g_autofree char *text = json_canonical(offered);
    g_autoptr(json_t) stored = json_parse(text, strlen(text), NULL);
    g_assert_nonnull(stored);
    const char *name;
    json_t *offer;
    json_object_foreach (offered, name, offer) {
        const json_t *definition = json_object_get(offer, "definition");
        if (!definition)
            continue;
        json_decref(definition_export(definition, name));
        json_decref(definition_headers(definition, result));
        json_decref(definition_filter_result(definition, result, NULL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_auto(McpAnswer) answer = ANSWER_INIT;
    Reader rest = reader_of(bytes, size), part;
    while (rest.left && reader_take(&rest, MIN(rest.left, 61), &part)) {
        mcp_lines_add(&answer.lines, part.at, part.left);
        for (json_t *message;; json_decref(message)) {
            if (!mcp_answer_next(&answer, rest.left == 0, &message, NULL))
                return 0;
            if (!message)
                break;
            examine(json_object_get(message, "result"));
        }
    }
    g_assert_null(strpbrk(answer.session, "\r\n"));
    return 0;
}
