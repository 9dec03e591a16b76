#include "rules/condition.h"

#include <time.h>

#include "base/pattern.h"
#include "egress/path.h"
#include "rules/pointer.h"
#include "rules/url.h"

struct Conditions {
    const json_t *when;
    GHashTable *patterns; /* by the address of their JSON text */
};

typedef struct {
    const Conditions *conditions;
    int64_t pattern_ns;
} Trial;

/* `wanted` is what the rule says, and `value` is the argument. */
typedef Truth Test(Trial *trial, const json_t *wanted, const json_t *value);

static Truth test_when(Trial *trial, const json_t *when, const json_t *arguments);
static Truth test_condition(Trial *trial, const json_t *condition, Truth found,
                            const json_t *value);

long double condition_number(const json_t *value)
{
    return json_is_integer(value) ? (long double)json_integer_value(value) : json_real_value(value);
}

bool condition_is_rounded(const json_t *value)
{
    return json_is_real(value) && ABS(json_real_value(value)) >= 0x1p53;
}

bool condition_same_type(const json_t *a, const json_t *b)
{
    return json_typeof(a) == json_typeof(b) || (json_is_number(a) && json_is_number(b)) ||
           (json_is_boolean(a) && json_is_boolean(b));
}

static Truth test_equals(Trial *trial, const json_t *wanted, const json_t *value)
{
    if (!condition_same_type(wanted, value) || condition_is_rounded(value))
        return TRUTH_UNKNOWN;
    if (json_is_number(wanted))
        return truth_of(condition_number(wanted) == condition_number(value));
    if (!json_is_array(wanted) && !json_is_object(wanted))
        return truth_of(json_equal(wanted, value));

    Truth all = truth_of(json_array_size(wanted) == json_array_size(value) &&
                         json_object_size(wanted) == json_object_size(value));
    for (size_t i = 0; all != TRUTH_NO && i < json_array_size(wanted); i++)
        all =
            truth_and(all, test_equals(trial, json_array_get(wanted, i), json_array_get(value, i)));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)wanted, key, member) {
        const json_t *given = json_object_get(value, key);
        all = truth_and(all, given ? test_equals(trial, member, given) : TRUTH_UNKNOWN);
    }
    return all;
}

static Truth test_in(Trial *trial, const json_t *wanted, const json_t *value)
{
    Truth any = TRUTH_NO;
    for (size_t i = 0; any != TRUTH_YES && i < json_array_size(wanted); i++)
        any = truth_or(any, test_equals(trial, json_array_get(wanted, i), value));
    return any;
}

static Truth test_min(Trial *trial, const json_t *wanted, const json_t *value)
{
    return json_is_number(value) ? truth_of(condition_number(value) >= condition_number(wanted))
                                 : TRUTH_UNKNOWN;
}

static Truth test_max(Trial *trial, const json_t *wanted, const json_t *value)
{
    return test_min(trial, value, wanted);
}

static int64_t processor_ns(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static Reader text_of(const json_t *value)
{
    return reader_of(json_string_value(value), json_string_length(value));
}

static Truth test_pattern(Trial *trial, const json_t *wanted, const json_t *value)
{
    const Pattern *pattern = g_hash_table_lookup(trial->conditions->patterns, wanted);
    if (!pattern || trial->pattern_ns > CONDITION_MAX_PATTERN_MS * INT64_C(1000000))
        return TRUTH_UNKNOWN;
    int64_t start = processor_ns();
    PatternResult result =
        pattern_match(pattern, json_string_value(value), json_string_length(value));
    trial->pattern_ns += processor_ns() - start;
    return result == PATTERN_LIMIT ? TRUTH_UNKNOWN : truth_of(result == PATTERN_YES);
}

/* POSIX lets a path keep two slashes at its start, but Linux gives them no meaning. */
static char *plain_path(const char *path)
{
    g_autofree char *rooted = g_strconcat("/./", path, NULL);
    char *plain = g_canonicalize_filename(rooted, "/");
    if (g_str_equal(plain, "/"))
        *plain = '\0';
    return plain;
}

static Truth path_is_beneath(const char *path, const char *folder)
{
    g_autofree char *plain = plain_path(path), *base = plain_path(folder);
    return *path == '/' ? truth_of(egress_path_beneath(plain, base) != NULL) : TRUTH_UNKNOWN;
}

/* A tool may undo escapes, or take a backslash for a slash. Both readings must agree. */
static Truth test_beneath(Trial *trial, const json_t *wanted, const json_t *value)
{
    const char *path = json_string_value(value), *folder = json_string_value(wanted);
    g_autofree char *lax = g_strdelimit(egress_path_decode_fully(path), "\\", '/');
    Truth strictly = path_is_beneath(path, folder);
    return strlen(path) == json_string_length(value) && strictly == path_is_beneath(lax, folder)
               ? strictly
               : TRUTH_UNKNOWN;
}

static Truth test_url(Trial *trial, const json_t *wanted, const json_t *value)
{
    return url_is_public(text_of(value));
}

static Truth test_url_host(Trial *trial, const json_t *wanted, const json_t *value)
{
    Truth any = TRUTH_NO;
    for (size_t i = 0; any == TRUTH_NO && i < json_array_size(wanted); i++)
        any = url_has_host(text_of(value), json_string_value(json_array_get(wanted, i)));
    return any;
}

static Truth test_each(Trial *trial, const json_t *wanted, const json_t *value)
{
    Truth all = TRUTH_YES;
    for (size_t i = 0; all != TRUTH_NO && i < json_array_size(value); i++)
        all = truth_and(all, test_condition(trial, wanted, TRUTH_YES, json_array_get(value, i)));
    return all;
}

static Truth test_any(Trial *trial, const json_t *wanted, const json_t *value)
{
    Truth any = TRUTH_NO;
    for (size_t i = 0; any != TRUTH_YES && i < json_array_size(value); i++)
        any = truth_or(any, test_condition(trial, wanted, TRUTH_YES, json_array_get(value, i)));
    return any;
}

static bool is_anything(const json_t *value)
{
    return value != NULL;
}

static bool is_number(const json_t *value)
{
    return json_is_number(value);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value);
}

static bool is_array(const json_t *value)
{
    return json_is_array(value);
}

static const struct {
    const char *key;
    bool (*applies)(const json_t *value);
    Test *test;
    bool negated;
} tests[] = {
    { "equals", is_anything, test_equals }, { "not_equals", is_anything, test_equals, true },
    { "in", is_anything, test_in },         { "not_in", is_anything, test_in, true },
    { "min", is_number, test_min },         { "below", is_number, test_min, true },
    { "max", is_number, test_max },         { "above", is_number, test_max, true },
    { "matches", is_text, test_pattern },   { "contains", is_text, test_pattern },
    { "beneath", is_text, test_beneath },   { "url", is_text, test_url },
    { "url_host", is_text, test_url_host }, { "each", is_array, test_each },
    { "any", is_array, test_any },          { "when", is_anything, test_when },
};

static Truth test_one(Trial *trial, const char *key, const json_t *wanted, Truth found,
                      const json_t *value)
{
    if (g_str_equal(key, "present"))
        return json_is_true(wanted) ? found : truth_not(found);
    if (g_str_equal(key, "not"))
        return truth_not(test_condition(trial, wanted, found, value));
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++) {
        if (!g_str_equal(key, tests[i].key) || !tests[i].applies(value))
            continue;
        Truth result = tests[i].test(trial, wanted, value);
        return tests[i].negated ? truth_not(result) : result;
    }
    return TRUTH_UNKNOWN;
}

static Truth test_condition(Trial *trial, const json_t *condition, Truth found, const json_t *value)
{
    Truth all = TRUTH_YES;
    const char *key;
    json_t *wanted;
    json_object_foreach ((json_t *)condition, key, wanted)
        if (all != TRUTH_NO)
            all = truth_and(all, test_one(trial, key, wanted, found, value));
    return all;
}

static Truth test_when(Trial *trial, const json_t *when, const json_t *arguments)
{
    Truth all = TRUTH_YES;
    const char *pointer;
    json_t *condition;
    json_object_foreach ((json_t *)when, pointer, condition) {
        const json_t *value;
        Truth found = pointer_find(arguments, pointer, &value);
        all = truth_and(all, test_condition(trial, condition, found, value));
        if (all == TRUTH_NO)
            break;
    }
    return all;
}

Truth conditions_test(const Conditions *conditions, const json_t *arguments)
{
    return test_when(&(Trial){ conditions }, conditions->when, arguments);
}

static void compile_patterns(Conditions *conditions, const json_t *tree)
{
    static const char *const literal[] = { "equals", "not_equals", NULL };
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)tree, key, value) {
        bool whole = g_str_equal(key, "matches");
        if (whole || g_str_equal(key, "contains"))
            g_hash_table_insert(conditions->patterns, value,
                                pattern_new(json_string_value(value),
                                            whole ? PATTERN_WHOLE : PATTERN_SEARCH, NULL));
        else if (!g_strv_contains(literal, key))
            compile_patterns(conditions, value);
    }
}

Conditions *conditions_new(const json_t *when)
{
    Conditions *conditions = g_new(Conditions, 1);
    conditions->when = when;
    conditions->patterns = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)pattern_free);
    compile_patterns(conditions, when);
    return conditions;
}

void conditions_free(Conditions *conditions)
{
    if (conditions)
        g_hash_table_unref(conditions->patterns);
    g_free(conditions);
}

static bool compares_as(const json_t *condition, const json_t *sample)
{
    const char *key;
    json_t *wanted;
    json_object_foreach ((json_t *)condition, key, wanted) {
        const json_t *first = json_is_array(wanted) ? json_array_get(wanted, 0) : wanted;
        if (g_str_equal(key, "not")
                ? compares_as(wanted, sample)
                : !g_str_equal(key, "present") && first && condition_same_type(first, sample))
            return true;
    }
    return false;
}

bool conditions_compare_as(const Conditions *conditions, const char *pointer, const json_t *sample)
{
    return compares_as(json_object_get(conditions->when, pointer), sample);
}

const json_t *conditions_document(const Conditions *conditions)
{
    return conditions->when;
}
