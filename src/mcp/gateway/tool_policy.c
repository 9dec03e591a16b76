#include "mcp/gateway/tool_policy.h"

static bool lists(const Policy *policy, RuleEffect effect, const char *tool)
{
    g_auto(GStrv) patterns = json_get_strings(policy->tools, rule_effect_word(effect));
    for (char **pattern = patterns; *pattern; pattern++)
        if (g_pattern_match_simple(*pattern, tool))
            return true;
    return false;
}

RuleEffect tool_policy_judge(const Policy *policy, const char *tool)
{
    if (!policy->installed)
        return EFFECT_ALLOW;
    if (lists(policy, EFFECT_DENY, tool))
        return EFFECT_DENY;
    if (lists(policy, EFFECT_ASK, tool))
        return EFFECT_ASK;
    return lists(policy, EFFECT_ALLOW, tool) ? EFFECT_ALLOW : EFFECT_DENY;
}
