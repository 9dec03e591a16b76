/* applicators.c - the keywords that hold a value, or its parts, against other schemas. */
#include "schema/checks.h"

bool check_ref(Trial *trial, const json_t *unused)
{
    return trial_demands(trial, trial->node->target);
}

bool check_all_of(Trial *trial, const json_t *schemas)
{
    for (size_t i = 0; i < json_array_size(schemas); i++)
        if (!trial_demands(trial, json_array_get(schemas, i)))
            return false;
    return true;
}

static size_t count_fitting(Trial *trial, const json_t *schemas, size_t enough)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(schemas) && count < enough && trial_spend(trial, 1); i++)
        count += trial_tries(trial, json_array_get(schemas, i));
    return count;
}

bool check_any_of(Trial *trial, const json_t *schemas)
{
    return count_fitting(trial, schemas, trial->marks ? SIZE_MAX : 1) > 0;
}

bool check_one_of(Trial *trial, const json_t *schemas)
{
    return count_fitting(trial, schemas, 2) == 1;
}

bool check_not(Trial *trial, const json_t *schema)
{
    return !trial_probes(trial, schema, trial->value);
}

bool check_if(Trial *trial, const json_t *condition)
{
    const json_t *branch = trial_sibling(trial, trial_tries(trial, condition) ? "then" : "else");
    return !branch || trial_demands(trial, branch);
}

bool check_dependencies(Trial *trial, const json_t *dependencies)
{
    const char *key;
    json_t *needed;
    json_object_foreach ((json_t *)dependencies, key, needed) {
        if (!trial_spend(trial, 1 + strlen(key) / BYTES_PER_STEP))
            return false;
        if (json_object_get(trial->value, key) &&
            !(json_is_array(needed) ? check_required(trial, needed) : trial_demands(trial, needed)))
            return false;
    }
    return true;
}

bool check_prefix_items(Trial *trial, const json_t *schemas)
{
    for (size_t i = 0; i < MIN(json_array_size(schemas), json_array_size(trial->value)); i++)
        if (!trial_demands_item(trial, json_array_get(schemas, i), i))
            return false;
    return true;
}

static bool check_items_after(Trial *trial, const json_t *schema, const json_t *prefix)
{
    for (size_t i = json_array_size(prefix); i < json_array_size(trial->value); i++)
        if (!trial_demands_item(trial, schema, i))
            return false;
    return true;
}

bool check_items(Trial *trial, const json_t *argument)
{
    return json_is_array(argument)
               ? check_prefix_items(trial, argument)
               : check_items_after(trial, argument, trial_sibling(trial, "prefixItems"));
}

bool check_additional_items(Trial *trial, const json_t *schema)
{
    const json_t *prefix = trial_sibling(trial, "items");
    return !json_is_array(prefix) || check_items_after(trial, schema, prefix);
}

bool check_contains(Trial *trial, const json_t *schema)
{
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(trial->value) && trial_spend(trial, 1); i++) {
        if (!trial_probes(trial, schema, json_array_get(trial->value, i)))
            continue;
        found++;
        if (trial->marks)
            trial->marks[i] = true;
    }
    const json_t *least = trial_sibling(trial, "minContains");
    const json_t *most = trial_sibling(trial, "maxContains");
    return (double)found >= (least ? json_number_value(least) : 1) &&
           (!most || (double)found <= json_number_value(most));
}

bool check_unevaluated_items(Trial *trial, const json_t *schema)
{
    for (size_t i = 0; i < json_array_size(trial->value); i++)
        if (!trial->marks[i] && !trial_demands_item(trial, schema, i))
            return false;
    return true;
}

typedef bool MemberCheck(Trial *trial, const json_t *argument, const char *key, size_t position);

static bool check_members(Trial *trial, const json_t *argument, MemberCheck *check)
{
    size_t position = 0;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)trial->value, key, member)
        if (!trial_spend(trial, 1 + strlen(key) / BYTES_PER_STEP) ||
            !check(trial, argument, key, position++))
            return false;
    return true;
}

static bool named_member_fits(Trial *trial, const json_t *schemas, const char *key, size_t position)
{
    const json_t *schema = json_object_get(schemas, key);
    return !schema || trial_demands_member(trial, schema, key, position);
}

bool check_properties(Trial *trial, const json_t *schemas)
{
    return check_members(trial, schemas, named_member_fits);
}

static bool matching_member_fits(Trial *trial, const json_t *schemas, const char *key,
                                 size_t position)
{
    const char *pattern;
    json_t *schema;
    json_object_foreach ((json_t *)schemas, pattern, schema)
        if (trial_matches(trial, pattern, key, strlen(key)) &&
            !trial_demands_member(trial, schema, key, position))
            return false;
    return true;
}

bool check_pattern_properties(Trial *trial, const json_t *schemas)
{
    return check_members(trial, schemas, matching_member_fits);
}

static bool additional_member_fits(Trial *trial, const json_t *schema, const char *key,
                                   size_t position)
{
    if (json_object_get(trial_sibling(trial, "properties"), key))
        return true;
    json_t *patterns = (json_t *)trial_sibling(trial, "patternProperties"), *unused;
    const char *pattern;
    json_object_foreach (patterns, pattern, unused)
        if (trial_matches(trial, pattern, key, strlen(key)))
            return true;
    return trial_demands_member(trial, schema, key, position);
}

bool check_additional_properties(Trial *trial, const json_t *schema)
{
    return check_members(trial, schema, additional_member_fits);
}

static bool name_fits(Trial *trial, const json_t *schema, const char *key, size_t position)
{
    g_autoptr(json_t) name = json_string(key);
    return name && trial_probes(trial, schema, name);
}

bool check_property_names(Trial *trial, const json_t *schema)
{
    return check_members(trial, schema, name_fits);
}

static bool unevaluated_member_fits(Trial *trial, const json_t *schema, const char *key,
                                    size_t position)
{
    return trial->marks[position] || trial_demands_member(trial, schema, key, position);
}

bool check_unevaluated_properties(Trial *trial, const json_t *schema)
{
    return check_members(trial, schema, unevaluated_member_fits);
}
