#include "rules/format.h"

#include "base/pattern.h"
#include "base/text.h"
#include "egress/route.h"
#include "rules/condition.h"
#include "rules/endpoint.h"
#include "rules/engine.h"
#include "rules/pointer.h"

#define INVALID "rules.invalid"
/* A key with no value would drop a condition, and so widen an allow. */
#define KEY(name, ...)                                                                             \
    {                                                                                              \
        name, __VA_ARGS__, .needs_value = true                                                     \
    }

static bool check_choice(const json_t *value, const char *const *choices, GError **error)
{
    const char *word = json_string_value(value);
    g_autofree char *listed = g_strjoinv(", ", (char **)choices);
    return g_strv_contains(choices, word) ||
           fail(error, INVALID, "'%.80s' is not one of: %s\nDid you mean '%s'?", word, listed,
                text_nearest(word, choices));
}

static bool check_effect(const json_t *value, GError **error)
{
    return check_choice(value, (const char *[]){ "allow", "ask", "deny", NULL }, error);
}

static bool check_history(const json_t *value, GError **error)
{
    return check_choice(value, (const char *[]){ "lineage", "host", NULL }, error);
}

static bool check_outcome(const json_t *value, GError **error)
{
    return check_choice(value, (const char *[]){ "succeeded", "failed", NULL }, error);
}

static bool check_url(const json_t *value, GError **error)
{
    return check_choice(value, (const char *[]){ "public", NULL }, error);
}

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == RULES_VERSION ||
           fail(error, INVALID,
                "this kosa8 reads version %d of the rule file\n"
                "Write 'version: %d', or upgrade kosa8.",
                RULES_VERSION, RULES_VERSION);
}

static bool check_number(const json_t *value, GError **error)
{
    return json_is_number(value) ||
           fail(error, INVALID,
                "a limit must be a number\nWrite one such as 100 or 0.5, unquoted.");
}

static bool check_filled(const json_t *value, GError **error)
{
    return json_array_size(value) || json_object_size(value) ||
           fail(error, INVALID, "this is empty, so it tests nothing\nFill it in, or remove it.");
}

/* Against members of two types, every argument would be of the wrong type for one of them. */
static bool check_set(const json_t *list, GError **error)
{
    const json_t *first = json_array_get(list, 0);
    for (size_t i = 1; i < json_array_size(list); i++)
        if (!condition_same_type(first, json_array_get(list, i)))
            return fail(error, INVALID,
                        "the members of this set differ in type\nPut quotes round a number, true, "
                        "false or null that is meant as text.");
    return check_filled(list, error);
}

static bool check_whole_pattern(const json_t *value, GError **error)
{
    g_autoptr(Pattern) pattern = pattern_new(json_string_value(value), PATTERN_WHOLE, error);
    return pattern != NULL;
}

static bool check_search_pattern(const json_t *value, GError **error)
{
    g_autoptr(Pattern) pattern = pattern_new(json_string_value(value), PATTERN_SEARCH, error);
    return pattern != NULL;
}

static bool check_folder(const json_t *value, GError **error)
{
    return *json_string_value(value) == '/' ||
           fail(error, INVALID, "'%.80s' is not an absolute path\nStart it with a slash.",
                json_string_value(value));
}

static bool check_url_host(const json_t *value, GError **error)
{
    const char *text = json_string_value(value);
    const char *name = g_str_has_prefix(text, "*.") ? &text[2] : text;
    EgressPlace place;
    return (egress_place_parse(reader_of(name, strlen(name)), 1, &place) &&
            g_str_equal(place.name, name)) ||
           fail(error, INVALID,
                "'%.80s' is not a host\nWrite a name in lower case, \"*.DOMAIN\" or an IPv4 "
                "address, with no scheme or port.",
                text);
}

static bool check_condition(const json_t *condition, GError **error)
{
    static const char *const lows[] = { "min", "above" }, *const highs[] = { "max", "below" };
    for (size_t i = 0; i < 4; i++) {
        const json_t *low = json_object_get(condition, lows[i / 2]);
        const json_t *high = json_object_get(condition, highs[i % 2]);
        if (low && high &&
            (condition_number(low) > condition_number(high) ||
             (i && condition_number(low) == condition_number(high))))
            return fail(error, INVALID, "no number is within both '%s' and '%s'\nCorrect one.",
                        lows[i / 2], highs[i % 2]);
    }
    if (json_is_false(json_object_get(condition, "present")) && json_object_size(condition) > 1)
        return fail(
            error, INVALID,
            "an absent argument can pass no other test\nWrite two rules, one for each case.");
    return check_filled(condition, error);
}

static bool check_pointer(const json_t *value, GError **error)
{
    return pointer_check(json_string_value(value), error);
}

static bool check_pointer_keys(const json_t *object, GError **error)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (!pointer_check(key, error))
            return false;
    return check_filled(object, error);
}

static bool check_tool_name(const char *name, const char *others, GError **error)
{
    return (name && strlen(name) <= RULES_MAX_TOOL_LENGTH && egress_is_word(name, others)) ||
           fail(error, INVALID,
                "a tool's name is text of at most %d letters, digits, '_', '-' and '.'\n"
                "In a rule, write a name, a pattern such as \"files__*\", or a list of them.",
                RULES_MAX_TOOL_LENGTH);
}

static bool check_tool_choice(const json_t *value, GError **error)
{
    if (!json_is_array(value))
        return check_tool_name(json_string_value(value), "_-./*", error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!check_tool_name(json_string_value(json_array_get(value, i)), "_-./*", error))
            return false;
    return check_filled(value, error);
}

static bool check_window(const json_t *value, GError **error)
{
    int64_t milliseconds;
    return text_parse_duration("'within'", json_string_value(value), &milliseconds, error) &&
           (milliseconds > 0 ||
            fail(error, INVALID, "no call is within no time\nWrite a duration such as 10m."));
}

static bool check_earlier(const json_t *earlier, GError **error)
{
    int64_t count = json_get_integer(earlier, "at_least", 1);
    bool sums = json_object_get(earlier, "sum") != NULL;
    if (count < 1 || count > RULES_MAX_AT_LEAST)
        return fail(error, INVALID, "'at_least' must be from 1 to %d\nCorrect it.",
                    RULES_MAX_AT_LEAST);
    if (sums != (json_object_get(earlier, "above") != NULL))
        return fail(error, INVALID,
                    "'sum' and 'above' go together\nWrite both, as in {sum: /amount, above: 100}.");
    return !sums || !json_object_get(earlier, "at_least") ||
           fail(error, INVALID, "one test cannot both count and sum\nWrite a rule for each.");
}

static bool check_id(const json_t *value, GError **error)
{
    static const char *const reserved[] = { RULE_DEFAULT, RULE_NO_TOOL, RULE_UNREADABLE,
                                            RULE_NO_ANSWER, NULL };
    G_STATIC_ASSERT(NAME_MAX_LENGTH < RULE_ID_SIZE);
    const char *id = json_string_value(value);
    return text_check_name("rule", id, error) &&
           (!g_strv_contains(reserved, id) ||
            fail(error, INVALID, "'%s' is the ID of a built-in rule\nChoose another.", id));
}

static bool check_rules(const json_t *rules, GError **error)
{
    if (json_array_size(rules) > RULES_MAX_RULES)
        return fail(error, INVALID, "there are more than %d rules\nMerge some, with 'in' or lists.",
                    RULES_MAX_RULES);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *id = json_get_string(json_array_get(rules, i), "id");
        if (!g_hash_table_add(seen, (char *)id))
            return fail(error, INVALID, "two rules have the ID '%s'\nRename one.", id);
    }
    return true;
}

static bool check_endpoint(const json_t *value, GError **error)
{
    g_auto(Endpoint) endpoint = { 0 };
    return endpoint_parse("", value, &endpoint, error);
}

static bool check_tools(const json_t *tools, GError **error)
{
    if (json_object_size(tools) > RULES_MAX_TOOLS)
        return fail(error, INVALID, "there are more than %d tools\nRemove some.", RULES_MAX_TOOLS);
    g_autoptr(GArray) endpoints = endpoints_parse(tools);
    for (unsigned i = 0; i < endpoints->len; i++) {
        const Endpoint *one = &g_array_index(endpoints, Endpoint, i);
        if (!check_tool_name(one->tool, "_-.", error))
            return false;
        for (unsigned j = 0; j < i; j++)
            if (endpoints_overlap(one, &g_array_index(endpoints, Endpoint, j)))
                return fail(error, INVALID,
                            "one request could be both '%s' and '%s'\nMake them one tool, and tell "
                            "the calls apart by their arguments.",
                            g_array_index(endpoints, Endpoint, j).tool, one->tool);
    }
    return true;
}

static const YamlShape condition_keys[];
static const YamlShape anything = { .type = SHAPE_ANY };
static const YamlShape url_host = { .type = SHAPE_TEXT, .check = check_url_host };
static const YamlShape pointer = KEY(NULL, SHAPE_TEXT, .check = check_pointer);
static const YamlShape condition =
    KEY(NULL, SHAPE_RECORD, condition_keys, .check = check_condition);

static const YamlShape condition_keys[] = {
    KEY("equals", SHAPE_ANY),
    KEY("not_equals", SHAPE_ANY),
    KEY("in", SHAPE_LIST, &anything, .check = check_set),
    KEY("not_in", SHAPE_LIST, &anything, .check = check_set),
    KEY("min", SHAPE_ANY, .check = check_number),
    KEY("max", SHAPE_ANY, .check = check_number),
    KEY("above", SHAPE_ANY, .check = check_number),
    KEY("below", SHAPE_ANY, .check = check_number),
    KEY("matches", SHAPE_TEXT, .check = check_whole_pattern),
    KEY("contains", SHAPE_TEXT, .check = check_search_pattern),
    KEY("present", SHAPE_BOOLEAN),
    KEY("beneath", SHAPE_TEXT, .check = check_folder),
    KEY("url", SHAPE_TEXT, .check = check_url),
    KEY("url_host", SHAPE_LIST, &url_host, .check = check_filled),
    KEY("each", SHAPE_RECORD, condition_keys, .check = check_condition),
    KEY("any", SHAPE_RECORD, condition_keys, .check = check_condition),
    KEY("not", SHAPE_RECORD, condition_keys, .check = check_condition),
    KEY("when", SHAPE_DICTIONARY, &condition, .check = check_pointer_keys),
    { 0 },
};

static const YamlShape earlier_keys[] = {
    KEY("tool", SHAPE_ANY, .required = true, .check = check_tool_choice),
    KEY("when", SHAPE_DICTIONARY, &condition, .check = check_pointer_keys),
    KEY("same", SHAPE_LIST, &pointer, .check = check_filled),
    KEY("same_as", SHAPE_DICTIONARY, &pointer, .check = check_pointer_keys),
    KEY("outcome", SHAPE_TEXT, .check = check_outcome),
    KEY("within", SHAPE_TEXT, .check = check_window),
    KEY("at_least", SHAPE_INTEGER),
    KEY("sum", SHAPE_TEXT, .check = check_pointer),
    KEY("above", SHAPE_ANY, .check = check_number),
    { 0 },
};

static const YamlShape rule_keys[] = {
    KEY("id", SHAPE_TEXT, .required = true, .check = check_id),
    KEY("effect", SHAPE_TEXT, .required = true, .check = check_effect),
    KEY("tool", SHAPE_ANY, .required = true, .check = check_tool_choice),
    KEY("when", SHAPE_DICTIONARY, &condition, .check = check_pointer_keys),
    KEY("if_earlier", SHAPE_RECORD, earlier_keys, .check = check_earlier),
    KEY("unless_earlier", SHAPE_RECORD, earlier_keys, .check = check_earlier),
    { 0 },
};

static const YamlShape endpoint_keys[] = {
    KEY("method", SHAPE_TEXT, .required = true),
    KEY("host", SHAPE_TEXT, .required = true),
    KEY("path", SHAPE_TEXT, .required = true),
    { 0 },
};

static const YamlShape rule = { .type = SHAPE_RECORD, .inner = rule_keys };
static const YamlShape endpoint = KEY(NULL, SHAPE_RECORD, endpoint_keys, .check = check_endpoint);

const YamlShape rule_file_keys[] = {
    { "version", SHAPE_INTEGER, .check = check_version },
    { "history", SHAPE_TEXT, .check = check_history },
    { "tools", SHAPE_DICTIONARY, &endpoint, .check = check_tools },
    { "rules", SHAPE_LIST, &rule, .required = true, .check = check_rules },
    { 0 },
};

bool rule_set_check(const json_t *document, GError **error)
{
    g_autofree char *text = json_canonical(document);
    return strlen(text) <= RULES_MAX_FILE_SIZE ||
           fail(error, INVALID, "the rules take more than %d KiB as JSON\nMerge some.",
                RULES_MAX_FILE_SIZE >> 10);
}

json_t *rule_file_read(const char *source, const char *text, GError **error)
{
    static const YamlShape file = { NULL, SHAPE_RECORD, rule_file_keys, .check = rule_set_check };
    return yaml_read(source, text, &file, INVALID, error);
}
