#include "govern/approval/advance.h"

#include <fnmatch.h>

#include "egress/cover.h"
#include "egress/rule.h"

#define EGRESS_ACTION "sandbox.egress"

static bool check_action(const json_t *value, GError **error)
{
    return g_regex_match_simple("^[a-z_]+(\\.[a-z_]+)+$", json_string_value(value),
                                G_REGEX_DOLLAR_ENDONLY, 0) ||
           fail(
               error, "policy.invalid",
               "'%.80s' is not an action\nName one, such as sandbox.remove: see docs/approvals.md.",
               json_string_value(value));
}

static bool is_egress(const json_t *holder)
{
    return g_strcmp0(json_get_string(holder, "action"), EGRESS_ACTION) == 0;
}

static bool check_entry(const json_t *entry, GError **error)
{
    g_auto(GStrv) only = json_get_strings(entry, "only");
    EgressRule rule;
    for (char **text = only; is_egress(entry) && *text; text++)
        if (!g_str_equal(*text, EGRESS_ANY_WORD) && !egress_rule_parse(*text, &rule, error))
            return false;
    return true;
}

static const YamlShape entry_keys[] = {
    { "action", SHAPE_TEXT, .required = true, .check = check_action },
    { "only", SHAPE_LIST, &(const YamlShape){ .type = SHAPE_TEXT } },
    { 0 },
};

const YamlShape advance_entry_shape = { NULL, SHAPE_RECORD, entry_keys, .check = check_entry };

static bool entry_covers(const json_t *entry, const char *value)
{
    if (!json_object_get(entry, "only"))
        return true;
    g_auto(GStrv) only = json_get_strings(entry, "only");
    if (value && is_egress(entry))
        return egress_rules_cover((const char *const *)only, value);
    /* A * stops at a slash, or "*.example.test" would match "elsewhere.test/.example.test". */
    for (char **pattern = only; value && *pattern; pattern++)
        if (fnmatch(*pattern, value, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* A NULL value, for an effect that has none, is covered only by an entry without limits. */
static bool covers_value(const json_t *entries, const json_t *effect, const char *value)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (json_equal(json_object_get(entry, "action"), json_object_get(effect, "action")) &&
            entry_covers(entry, value))
            return true;
    }
    return false;
}

bool advance_covers(const json_t *entries, const json_t *effect)
{
    const json_t *values = json_object_get(effect, "values");
    for (size_t i = 0; i < MAX(json_array_size(values), 1); i++)
        if (!covers_value(entries, effect, json_string_value(json_array_get(values, i))))
            return false;
    return true;
}
