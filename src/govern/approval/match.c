#include "govern/approval/match.h"

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* A key of `a` whose value `b` does not share, or NULL. */
static const char *find_unshared(const json_t *a, const json_t *b)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)a, key, value)
        if (!same_member(a, b, key))
            return key;
    return NULL;
}

static char *explain_difference(const json_t *approved, const json_t *step)
{
    const json_t *then = json_object_get(approved, "arguments");
    const json_t *now = json_object_get(step, "arguments");
    const char *key = find_unshared(then, now);
    key = key ? key : find_unshared(now, then);
    if (key)
        return g_strdup_printf("its argument '%.80s' is not what was approved", key);

    then = json_object_get(approved, "bound");
    now = json_object_get(step, "bound");
    for (size_t i = 0; i < json_array_size(now); i++) {
        const json_t *thing = json_array_get(now, i);
        if (!json_equal(thing, json_array_get(then, i)))
            return g_strdup_printf("the %s %s is not the one that was approved",
                                   json_get_string(thing, "kind"), json_get_string(thing, "name"));
    }
    return g_strdup(same_member(approved, step, "agent") ? "it would now do something else"
                                                         : "it was approved for another caller");
}

bool match_step(const json_t *steps, const json_t *spent, const json_t *step, size_t *ret_index,
                GError **error)
{
    g_autofree char *wanted = json_canonical(step);
    const json_t *nearest = NULL;
    bool was_spent = false;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *approved = json_array_get(steps, i);
        g_autofree char *text = json_canonical(approved);
        bool unspent = json_is_false(json_array_get(spent, i));
        if (g_str_equal(text, wanted) && unspent) {
            *ret_index = i;
            return true;
        }
        was_spent = was_spent || g_str_equal(text, wanted);
        if (same_member(approved, step, "route") && same_member(approved, step, "name") &&
            same_member(approved, step, "item"))
            nearest = approved;
    }
    g_autofree char *difference = nearest && !was_spent ? explain_difference(nearest, step) : NULL;
    const char *otherwise =
        was_spent ? "that part of it has been spent" : "it is for another action or another target";
    return fail(error, "approval.denied",
                "the approval does not cover this %s: %s\n"
                "Repeat the command exactly, or ask again with --request-approval FILE --key KEY.",
                json_get_string(step, "action"), difference ? difference : otherwise);
}
