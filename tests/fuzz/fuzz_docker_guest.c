/* Whatever a guest's tools print, no control character of it reaches a client. */
#include "docker/container/survey.h"

static void check(json_t *answer)
{
    g_autoptr(json_t) owned = answer;
    g_autofree char *text = owned ? json_canonical(owned) : g_strdup("");
    g_assert_false(g_regex_match_simple("(?<!\\\\)(\\\\\\\\)*\\\\(u00[01]|[rn])", text, 0, 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    Reader text = reader_of(bytes, size);
    check(survey_parse_stat(text, "/a"));
    check(survey_parse_processes(text));
    check(survey_parse_changes(text));
    check(survey_parse_usage(text, 2));
    return 0;
}
