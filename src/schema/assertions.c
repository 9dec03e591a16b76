/* assertions.c - the keywords that look at a value without the help of another schema. */
#include <float.h>

#include "base/json_value.h"
#include "schema/checks.h"

/* From here up, every double is a whole number. */
#define FIRST_GAP 0x1p53

static const char *const type_names[] = {
    [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
    [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
    [JSON_FALSE] = "boolean",   [JSON_NULL] = "null",
};

bool schema_is_type_name(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(type_names); i++)
        if (g_strcmp0(name, type_names[i]) == 0)
            return true;
    return false;
}

/* How far `number` is from the nearest whole one. */
static double fraction(double number)
{
    double size = ABS(number);
    double part = size < FIRST_GAP ? size - (double)(int64_t)size : 0;
    return MIN(part, 1 - part);
}

bool schema_is_integer(const json_t *value)
{
    return json_is_integer(value) || (json_is_real(value) && fraction(json_real_value(value)) == 0);
}

static bool has_type(const json_t *value, const json_t *type)
{
    const char *name = json_string_value(type);
    if (g_str_equal(name, "integer"))
        return schema_is_integer(value);
    return g_str_equal(name, json_is_number(value) ? "number" : type_names[json_typeof(value)]);
}

bool check_type(Trial *trial, const json_t *types)
{
    for (size_t i = 0; i < json_array_size(types) && trial_spend(trial, 1); i++)
        if (has_type(trial->value, json_array_get(types, i)))
            return true;
    return json_is_string(types) && has_type(trial->value, types);
}

bool check_enum(Trial *trial, const json_t *choices)
{
    for (size_t i = 0; i < json_array_size(choices) && trial_spend(trial, 1); i++)
        if (trial_compare(trial, json_array_get(choices, i), trial->value))
            return true;
    return false;
}

bool check_const(Trial *trial, const json_t *constant)
{
    return trial_compare(trial, constant, trial->value);
}

bool check_multiple_of(Trial *trial, const json_t *divisor)
{
    if (json_is_integer(trial->value) && json_is_integer(divisor))
        return json_integer_value(trial->value) % json_integer_value(divisor) == 0;
    double quotient = ABS(json_number_value(trial->value) / json_number_value(divisor));
    /* 19.99 is a multiple of 0.01, though no double is exactly either. */
    return quotient <= DBL_MAX && fraction(quotient) <= quotient * 2 * DBL_EPSILON;
}

bool check_minimum(Trial *trial, const json_t *limit)
{
    return json_compare_numbers(trial->value, limit) >= 0;
}

bool check_maximum(Trial *trial, const json_t *limit)
{
    return json_compare_numbers(trial->value, limit) <= 0;
}

bool check_exclusive_minimum(Trial *trial, const json_t *limit)
{
    return json_compare_numbers(trial->value, limit) > 0;
}

bool check_exclusive_maximum(Trial *trial, const json_t *limit)
{
    return json_compare_numbers(trial->value, limit) < 0;
}

/* In characters, items or members. */
static double size_of(Trial *trial)
{
    const char *bytes = json_string_value(trial->value);
    size_t size = json_array_size(trial->value) + json_object_size(trial->value);
    size_t length = json_string_length(trial->value);
    if (trial_spend(trial, length / BYTES_PER_STEP))
        for (size_t i = 0; i < length; i++)
            size += (bytes[i] & 0xc0) != 0x80;
    return (double)size;
}

bool check_min_size(Trial *trial, const json_t *limit)
{
    return size_of(trial) >= json_number_value(limit);
}

bool check_max_size(Trial *trial, const json_t *limit)
{
    return size_of(trial) <= json_number_value(limit);
}

bool check_pattern(Trial *trial, const json_t *pattern)
{
    return trial_matches(trial, json_string_value(pattern), json_string_value(trial->value),
                         json_string_length(trial->value));
}

bool check_required(Trial *trial, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        if (!trial_spend(trial, 1 + json_string_length(name) / BYTES_PER_STEP))
            return false;
        if (!json_object_get(trial->value, json_string_value(name))) {
            trial->missing = json_string_value(name);
            return false;
        }
    }
    return true;
}

/* Equal for values that are the same. Collisions cost steps, so an attacker gains only a refusal.
 */
static unsigned fingerprint(Trial *trial, const json_t *value)
{
    if (!trial_spend(trial, 1 + json_string_length(value) / BYTES_PER_STEP))
        return 0;
    if (json_is_number(value)) {
        double number = json_number_value(value) + 0.0; /* which turns -0 into 0 */
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        return (unsigned)(bits ^ bits >> 32);
    }
    unsigned print = json_is_string(value) ? g_str_hash(json_string_value(value)) : value->type;
    for (size_t i = 0; i < json_array_size(value); i++)
        print = print * 16777619 + fingerprint(trial, json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (trial_spend(trial, strlen(key) / BYTES_PER_STEP))
            print += (g_str_hash(key) | 1) * fingerprint(trial, member);
    return print;
}

typedef struct {
    unsigned print;
    const json_t *value;
} Item;

static int by_print(const void *a, const void *b)
{
    const Item *left = a, *right = b;
    return (left->print > right->print) - (left->print < right->print);
}

bool check_unique_items(Trial *trial, const json_t *wanted)
{
    size_t count = json_array_size(trial->value);
    if (json_is_false(wanted) || count < 2)
        return true;
    if (!trial_spend(trial, count))
        return false;
    g_autofree Item *items = g_new(Item, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(trial->value, i);
        items[i] = (Item){ fingerprint(trial, value), value };
    }
    qsort(items, count, sizeof *items, by_print);
    for (size_t i = 0; i < count; i++)
        for (size_t j = i + 1; j < count && items[j].print == items[i].print; j++)
            if (!trial_spend(trial, 1) || trial_compare(trial, items[i].value, items[j].value))
                return false;
    return true;
}
