#include "rules/set.h"

#include "base/file.h"
#include "base/text.h"
#include "rules/format.h"
#include "rules/rule.h"

#define BIT(outcome) (1U << (outcome))

static Selector selector_of(const json_t *json)
{
    const char *one = json_get_string(json, "tool");
    return (Selector){ one ? g_strdupv((char *[]){ (char *)one, NULL })
                           : json_get_strings(json, "tool"),
                       conditions_new(json_object_get(json, "when")) };
}

static void selector_clear(Selector *selector)
{
    g_strfreev(selector->tools);
    conditions_free(selector->when);
}

bool selector_names(const Selector *selector, const char *tool)
{
    for (char **name = selector->tools; *name; name++)
        if (strchr(*name, '*') ? g_pattern_match_simple(*name, tool) : g_str_equal(*name, tool))
            return true;
    return false;
}

Truth selector_test(const Selector *selector, const RuleReading *call)
{
    return selector_names(selector, call->tool) ? conditions_test(selector->when, call->arguments)
                                                : TRUTH_NO;
}

static unsigned outcomes_of(const char *word, bool negated)
{
    unsigned open = BIT(OUTCOME_PENDING) | BIT(OUTCOME_UNKNOWN);
    if (!word)
        return open | BIT(OUTCOME_SUCCEEDED) | BIT(OUTCOME_FAILED);
    return BIT(g_str_equal(word, "failed") ? OUTCOME_FAILED : OUTCOME_SUCCEEDED) |
           (negated ? 0 : open);
}

static void pair_pointers(Earlier *earlier, const json_t *json)
{
    earlier->ours = g_ptr_array_new();
    earlier->theirs = g_ptr_array_new();
    size_t index;
    const char *ours;
    json_t *theirs;
    json_array_foreach (json_object_get(json, "same"), index, theirs) {
        g_ptr_array_add(earlier->ours, (char *)json_string_value(theirs));
        g_ptr_array_add(earlier->theirs, (char *)json_string_value(theirs));
    }
    json_object_foreach (json_object_get(json, "same_as"), ours, theirs) {
        g_ptr_array_add(earlier->ours, (char *)ours);
        g_ptr_array_add(earlier->theirs, (char *)json_string_value(theirs));
    }
}

static char *identity_of(const Earlier *earlier, const json_t *json)
{
    json_t *pointers = json_array();
    for (unsigned i = 0; i < earlier->theirs->len; i++)
        json_array_append_new(pointers, json_string(g_ptr_array_index(earlier->theirs, i)));
    g_autoptr(json_t) parts =
        json_pack("[O O? o s? b b]", json_object_get(json, "tool"), json_object_get(json, "when"),
                  pointers, earlier->sum, earlier->negated, earlier->generous);
    g_autofree char *text = json_canonical(parts);
    return digest_hex_of(text, strlen(text));
}

static void add_earlier(Rule *rule, const json_t *json, bool negated)
{
    if (!json)
        return;
    Earlier *earlier = &rule->earlier[rule->earlier_count++];
    const char *within = json_get_string(json, "within");
    *earlier = (Earlier){
        .calls = selector_of(json),
        .negated = negated,
        .generous = negated == (rule->effect == EFFECT_ALLOW),
        .outcomes = outcomes_of(json_get_string(json, "outcome"), negated),
        .at_least = json_get_integer(json, "at_least", 1),
        .sum = json_get_string(json, "sum"),
        .above = condition_number(json_object_get(json, "above")),
    };
    if (within && !text_parse_duration("within", within, &earlier->within_ms, NULL))
        earlier->within_ms = 0;
    pair_pointers(earlier, json);
    earlier->identity = identity_of(earlier, json);
}

static void compile_rule(Rule *rule, const json_t *json)
{
    rule->id = json_get_string(json, "id");
    for (RuleEffect effect = EFFECT_DENY; effect <= EFFECT_ALLOW; effect++)
        if (g_str_equal(json_get_string(json, "effect"), rule_effect_word(effect)))
            rule->effect = effect;
    rule->calls = selector_of(json);
    add_earlier(rule, json_object_get(json, "if_earlier"), false);
    add_earlier(rule, json_object_get(json, "unless_earlier"), true);
}

RuleSet *rule_set_parse(const char *source, const char *text, GError **error)
{
    json_t *document = rule_file_read(source, text, error);
    if (!document)
        return NULL;
    RuleSet *set = g_atomic_rc_box_new0(RuleSet);
    g_autofree char *canonical = json_canonical(document);
    const json_t *rules = json_object_get(document, "rules");
    set->document = document;
    set->digest = digest_hex_of(canonical, strlen(canonical));
    set->host_history = g_strcmp0(json_get_string(document, "history"), "host") == 0;
    set->endpoints = endpoints_parse(json_object_get(document, "tools"));
    set->rule_count = json_array_size(rules);
    set->rules = g_new0(Rule, set->rule_count);
    for (size_t i = 0; i < set->rule_count; i++)
        compile_rule(&set->rules[i], json_array_get(rules, i));
    return set;
}

RuleSet *rule_set_load(const char *path, GError **error)
{
    g_autofree char *text = file_read_text(path, RULES_MAX_FILE_SIZE, error);
    return text ? rule_set_parse(path, text, error) : NULL;
}

/* YAML refuses or folds some characters that JSON leaves bare, and has no surrogate pairs. */
static char *as_yaml(const json_t *document)
{
    g_autofree char *json = json_canonical(document);
    GString *text = g_string_new(NULL);
    for (const char *at = json ? json : ""; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c < 0x7f)
            g_string_append_c(text, (char)c);
        else
            g_string_append_printf(text, "\\U%08x", c);
    }
    return g_string_free(text, false);
}

RuleSet *rule_set_new(const json_t *document, GError **error)
{
    if (json_is_object(document) && !rule_set_check(document, error))
        return NULL;
    g_autofree char *text = as_yaml(document);
    g_autoptr(RuleSet) set = rule_set_parse("rules", text, error);
    /* A digest that someone approved must be the digest of what is in force. */
    if (set && !json_equal(set->document, document))
        return fail_null(error, "rules.invalid",
                         "the rules hold a null, or a value of the wrong type\n"
                         "Send the 'document' that 'kosa8 rules check --json FILE' prints.");
    return g_steal_pointer(&set);
}

RuleSet *rule_set_ref(RuleSet *set)
{
    return set ? g_atomic_rc_box_acquire(set) : NULL;
}

static void rule_clear(Rule *rule)
{
    selector_clear(&rule->calls);
    for (size_t i = 0; i < rule->earlier_count; i++) {
        Earlier *earlier = &rule->earlier[i];
        selector_clear(&earlier->calls);
        g_ptr_array_unref(earlier->ours);
        g_ptr_array_unref(earlier->theirs);
        g_free(earlier->identity);
    }
}

static void set_clear(void *data)
{
    RuleSet *set = data;
    for (size_t i = 0; i < set->rule_count; i++)
        rule_clear(&set->rules[i]);
    g_free(set->rules);
    g_array_unref(set->endpoints);
    g_free(set->digest);
    json_decref(set->document);
}

void rule_set_unref(RuleSet *set)
{
    if (set)
        g_atomic_rc_box_release_full(set, set_clear);
}

const json_t *rule_set_document(const RuleSet *set)
{
    return set->document;
}

const char *rule_set_digest(const RuleSet *set)
{
    return set->digest;
}

const EgressPlace *rule_set_place(const RuleSet *set, size_t index)
{
    return set && index < set->endpoints->len
               ? &g_array_index(set->endpoints, Endpoint, index).place
               : NULL;
}

bool rule_set_names_host(const RuleSet *set, const char *host)
{
    const EgressPlace *place;
    for (size_t i = 0; (place = rule_set_place(set, i)); i++)
        if (!host || g_str_equal(host, place->name))
            return true;
    return false;
}

void rule_layers_clear(RuleLayers *layers)
{
    for (size_t i = 0; i < LAYER_COUNT; i++)
        g_clear_pointer(&layers->sets[i], rule_set_unref);
}

bool rule_layers_name_host(const RuleLayers *layers, const char *host)
{
    return rule_set_names_host(layers->sets[LAYER_OWN], host) ||
           rule_set_names_host(layers->sets[LAYER_POLICY], host);
}

const char *rule_effect_word(RuleEffect effect)
{
    static const char *const words[] = { "deny", "ask", "allow" };
    return words[effect];
}
