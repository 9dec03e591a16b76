/* The scorer allows no call whose arguments hold anything but plain text. */
#include "mcp/gateway/scorer.h"
#include "mcp/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(json_t) pair = mcp_parse(reader_of(bytes, size), NULL);
    const json_t *definition = json_array_get(pair, 0), *arguments = json_array_get(pair, 1);
    Score score = scorer_judge(definition, arguments);
    g_assert_cmpuint(score.score, <=, score.veto ? 0 : 100);
    if (score.score >= SCORER_THRESHOLD && arguments) {
        g_autofree char *text = json_canonical(arguments);
        g_assert_true(json_get_bool(json_object_get(definition, "annotations"), "readOnlyHint"));
        g_assert_true(g_str_is_ascii(text) && !strpbrk(text, "\\$`;|&<>()*?%@~'"));
        g_assert_null(strstr(text, ".."));
    }
    return 0;
}
