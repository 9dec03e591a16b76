#include "rules/lint.h"

#include "base/text.h"
#include "rules/rule.h"

typedef struct {
    const RuleSet *set;
    GPtrArray *tools; /* the names in `tools`, then NULL */
    json_t *warnings;
} Lint;

G_GNUC_PRINTF(2, 3) static void warn(Lint *lint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(lint->warnings, json_vsprintf(format, arguments));
    va_end(arguments);
}

static bool is_unconditional(const Rule *rule)
{
    return rule->earlier_count == 0 && conditions_document(rule->calls.when) == NULL;
}

/* A rule that denies every call to the tool, or NULL. */
static const Rule *blocker_of(const RuleSet *set, const char *tool)
{
    for (const Rule *rule = set->rules; rule < &set->rules[set->rule_count]; rule++)
        if (rule->effect == EFFECT_DENY && is_unconditional(rule) &&
            selector_names(&rule->calls, tool))
            return rule;
    return NULL;
}

static bool may_be_allowed(const RuleSet *set, const char *tool)
{
    for (const Rule *rule = set->rules; rule < &set->rules[set->rule_count]; rule++)
        if (rule->effect != EFFECT_DENY && selector_names(&rule->calls, tool))
            return true;
    return false;
}

static void check_names(Lint *lint, const Rule *rule, const Selector *selector)
{
    const char *const *known = (const char *const *)lint->tools->pdata;
    for (char **tool = selector->tools; *tool; tool++) {
        if (strchr(*tool, '*'))
            continue;
        bool stray = !strstr(*tool, "__") && !g_strv_contains(known, *tool);
        if (stray && !known[0])
            warn(lint,
                 "rule '%s' names '%s', which no call has: an MCP tool is SERVER__%s, or kosa8__%s "
                 "if native, and an HTTP one is named in 'tools'",
                 rule->id, *tool, *tool, *tool);
        else if (stray)
            warn(lint,
                 "rule '%s' names '%s', which is neither in 'tools' nor a SERVER__TOOL; did "
                 "you mean '%s'?",
                 rule->id, *tool, text_nearest(*tool, known));
        else if ((selector != &rule->calls || !is_unconditional(rule)) &&
                 !may_be_allowed(lint->set, *tool))
            warn(lint, "rule '%s' is about calls to '%s', which no rule allows", rule->id, *tool);
    }
}

/* Whether the two are the same, but for case and at most two neighbouring characters. */
static bool differs_by_a_slip(const char *a, const char *b)
{
    size_t left_a = strlen(a), left_b = strlen(b);
    for (; *a && g_ascii_tolower(*a) == g_ascii_tolower(*b); a++, b++, left_a--, left_b--)
        continue;
    while (left_a && left_b && g_ascii_tolower(a[left_a - 1]) == g_ascii_tolower(b[left_b - 1]))
        left_a--, left_b--;
    return left_a <= 2 && left_b <= 2;
}

static char *likely_parameter(const Endpoint *endpoint, const char *given)
{
    g_autofree char *likely = NULL;
    for (char **segment = endpoint->segments; *segment; segment++) {
        g_autofree char *name = endpoint_parameter(*segment);
        if (g_strcmp0(name, given) == 0)
            return NULL;
        if (!likely && name && strlen(name) > 3 && differs_by_a_slip(name, given))
            likely = g_steal_pointer(&name);
    }
    return g_steal_pointer(&likely);
}

static void check_pointer(Lint *lint, const Rule *rule, const Selector *selector,
                          const char *pointer)
{
    for (unsigned i = 0; *pointer && i < lint->set->endpoints->len; i++) {
        const Endpoint *endpoint = &g_array_index(lint->set->endpoints, Endpoint, i);
        if (!selector_names(selector, endpoint->tool))
            continue;
        g_autofree char *meant = likely_parameter(endpoint, &pointer[1]);
        if (meant)
            warn(lint, "rule '%s' tests %s, but the path of '%s' has {%s}", rule->id, pointer,
                 endpoint->tool, meant);
    }
}

static void check_selector(Lint *lint, const Rule *rule, const Selector *selector)
{
    check_names(lint, rule, selector);
    const char *pointer;
    json_t *condition;
    json_object_foreach ((json_t *)conditions_document(selector->when), pointer, condition)
        check_pointer(lint, rule, selector, pointer);
}

static void check_rule(Lint *lint, const Rule *rule)
{
    check_selector(lint, rule, &rule->calls);
    for (char **tool = rule->calls.tools; rule->effect != EFFECT_DENY && *tool; tool++) {
        const Rule *blocker = blocker_of(lint->set, *tool);
        if (blocker)
            warn(lint, "rule '%s' has no effect on '%s', since '%s' denies every such call",
                 rule->id, *tool, blocker->id);
    }
    for (const Earlier *earlier = rule->earlier; earlier < &rule->earlier[rule->earlier_count];
         earlier++) {
        check_selector(lint, rule, &earlier->calls);
        for (unsigned i = 0; i < earlier->theirs->len; i++)
            check_pointer(lint, rule, &earlier->calls, g_ptr_array_index(earlier->theirs, i));
        if (rule->effect == EFFECT_ALLOW)
            warn(lint, "rule '%s' allows by history, and so %s; a deny with '%s' is stricter",
                 rule->id,
                 earlier->negated ? "misses what other forks did"
                                  : "trusts other forks and unfinished calls",
                 earlier->negated ? "if_earlier" : "unless_earlier");
    }
}

json_t *rule_set_lint(const RuleSet *set)
{
    g_autoptr(GPtrArray) tools = g_ptr_array_new();
    for (unsigned i = 0; i < set->endpoints->len; i++)
        g_ptr_array_add(tools, (char *)g_array_index(set->endpoints, Endpoint, i).tool);
    g_ptr_array_add(tools, NULL);
    Lint lint = { set, tools, json_array() };

    if (set->rule_count == 0)
        warn(&lint, "there are no rules, so every call is denied");
    for (size_t i = 0; i < set->rule_count; i++)
        check_rule(&lint, &set->rules[i]);
    for (char **tool = (char **)tools->pdata; *tool; tool++)
        if (!may_be_allowed(set, *tool) && !blocker_of(set, *tool))
            warn(&lint, "no rule allows '%s', so every call to it is denied", *tool);
    return lint.warnings;
}
