#include "schema/trial.h"

#include "base/json_value.h"

#define MAX_STEPS 10000000
/* Of schemas within schemas, which a $ref can make endless. */
#define MAX_TRIAL_DEPTH 512
#define SHOWN_BYTES 200

struct Run {
    const Schema *schema;
    size_t steps_left, depth;
    bool exhausted;
    unsigned guessing; /* within a schema whose failure need not fail the whole */
    GString *where;
    char *reason; /* the innermost */
};

bool trial_spend(Trial *trial, size_t steps)
{
    Run *run = trial->run;
    run->exhausted |= steps > run->steps_left;
    run->steps_left -= run->exhausted ? 0 : steps;
    return !run->exhausted;
}

bool trial_matches(Trial *trial, const char *pattern, const char *text, size_t size)
{
    Run *run = trial->run;
    if (!trial_spend(trial, 1 + (strlen(pattern) + size) / BYTES_PER_STEP))
        return false;
    PatternResult verdict = pattern_match_within(g_tree_lookup(run->schema->patterns, pattern),
                                                 text, size, &run->steps_left);
    run->exhausted |= verdict == PATTERN_LIMIT;
    return verdict == PATTERN_YES;
}

static bool pay_for(Trial *trial, const json_t *value)
{
    bool paid = trial_spend(trial, 1 + json_string_length(value) / BYTES_PER_STEP);
    for (size_t i = 0; paid && i < json_array_size(value); i++)
        paid = pay_for(trial, json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (!trial_spend(trial, strlen(key) / BYTES_PER_STEP) || !pay_for(trial, member))
            return false;
    return paid;
}

bool trial_compare(Trial *trial, const json_t *a, const json_t *b)
{
    return pay_for(trial, a) && json_same(a, b);
}

static bool refuse(const Trial *trial, const char *keyword)
{
    Run *run = trial->run;
    if (run->guessing || run->reason)
        return false;
    g_autofree char *where = g_utf8_make_valid(run->where->str, MIN(run->where->len, SHOWN_BYTES));
    const char *subject = *where ? where : "the value";
    if (trial->missing)
        run->reason = g_strdup_printf("%s lacks \"%s\"", subject, trial->missing);
    else if (keyword)
        run->reason = g_strdup_printf("%s fails the schema's \"%s\"", subject, keyword);
    else
        run->reason = g_strdup_printf("%s is not allowed by the schema", subject);
    return false;
}

static bool concerns(Subject subject, const json_t *value)
{
    return subject == FOR_ANY || (subject == FOR_NUMBERS && json_is_number(value)) ||
           (subject == FOR_STRINGS && json_is_string(value)) ||
           (subject == FOR_ARRAYS && json_is_array(value)) ||
           (subject == FOR_OBJECTS && json_is_object(value));
}

static bool passes_keywords(Trial *trial)
{
    for (size_t i = 0; i < trial->node->keywords->len; i++) {
        const Keyword *keyword = trial->node->keywords->pdata[i];
        if (!trial_spend(trial, 1) || (concerns(keyword->subject, trial->value) &&
                                       !keyword->check(trial, trial_sibling(trial, keyword->name))))
            return refuse(trial, keyword->name);
    }
    return true;
}

/* If `value` fits, adds what was evaluated to `marks`, which may be NULL. */
static bool fits(Run *run, const json_t *schema, const json_t *value, bool *marks)
{
    Trial trial = { run, g_hash_table_lookup(run->schema->nodes, schema), value };
    run->exhausted |= run->depth == MAX_TRIAL_DEPTH;
    if (!trial_spend(&trial, 1))
        return false;
    if (!trial.node)
        return json_is_true(schema) || refuse(&trial, NULL);

    size_t parts = json_array_size(value) + json_object_size(value);
    bool marking = parts > 0 && (marks || trial.node->needs_marks);
    if (marking && !trial_spend(&trial, parts))
        return false;
    g_autofree bool *own_marks = marking ? g_new0(bool, parts) : NULL;
    trial.marks = own_marks;
    run->depth++;
    bool passed = passes_keywords(&trial);
    run->depth--;
    for (size_t i = 0; passed && marks && i < parts; i++)
        marks[i] |= own_marks[i];
    return passed;
}

static bool might_fit(Run *run, const json_t *schema, const json_t *value, bool *marks)
{
    run->guessing++;
    bool passed = fits(run, schema, value, marks);
    run->guessing--;
    return passed;
}

bool trial_demands(Trial *trial, const json_t *schema)
{
    return fits(trial->run, schema, trial->value, trial->marks);
}

bool trial_tries(Trial *trial, const json_t *schema)
{
    return might_fit(trial->run, schema, trial->value, trial->marks);
}

bool trial_probes(Trial *trial, const json_t *schema, const json_t *value)
{
    return might_fit(trial->run, schema, value, NULL);
}

static bool demand_part(Trial *trial, const json_t *schema, const json_t *part, const char *key,
                        size_t position)
{
    GString *where = trial->run->where;
    size_t length = where->len;
    json_pointer_append(where, key);
    bool passed = fits(trial->run, schema, part, NULL);
    g_string_truncate(where, length);
    if (trial->marks)
        trial->marks[position] = true;
    return passed;
}

bool trial_demands_item(Trial *trial, const json_t *schema, size_t index)
{
    char key[24];
    g_snprintf(key, sizeof key, "%zu", index);
    return demand_part(trial, schema, json_array_get(trial->value, index), key, index);
}

bool trial_demands_member(Trial *trial, const json_t *schema, const char *key, size_t position)
{
    return demand_part(trial, schema, json_object_get(trial->value, key), key, position);
}

bool schema_validate(const Schema *schema, const json_t *value, GError **error)
{
    if (!value)
        return fail(error, "value.invalid", "there is no value");
    g_autoptr(GString) where = g_string_new(NULL);
    Run run = { .schema = schema, .steps_left = MAX_STEPS, .where = where };
    bool passed = fits(&run, schema->document, value, NULL);
    g_autofree char *reason = run.reason;
    /* Checked first: beneath a "not", giving up would look like passing. */
    if (run.exhausted)
        return fail(error, "value.too_large",
                    "checking it against the schema takes more than %d steps or %d levels",
                    MAX_STEPS, MAX_TRIAL_DEPTH);
    return passed || fail(error, "value.invalid", "%s", reason);
}
