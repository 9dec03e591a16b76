#include "sandbox/core/classification.h"

#define UNLISTED INT_MAX

static int rank(const Policy *policy, const char *level)
{
    for (int i = 0; level && policy->classifications[i]; i++)
        if (g_str_equal(level, policy->classifications[i]))
            return i;
    return level ? UNLISTED : -1;
}

bool classification_check_listed(Engine *engine, const char *level, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return rank(policy, level) != UNLISTED ||
           fail(error, "classification.denied",
                "it is labelled %.80s, a level that is not known here\nInstall a policy that lists "
                "it under `classifications`.",
                level);
}

const char *classification_higher(Engine *engine, const char *a, const char *b)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return rank(policy, b) > rank(policy, a) ? b : a;
}

bool classification_check_change(Engine *engine, const char *current, const char *wanted,
                                 GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    if (rank(policy, wanted) == UNLISTED) {
        g_autofree char *known = g_strjoinv(", ", policy->classifications);
        return fail(error, "classification.invalid",
                    "'%.80s' is not a classification level\nUse one of: %s.", wanted, known);
    }
    return !wanted || rank(policy, wanted) >= rank(policy, current) ||
           fail(error, "classification.denied",
                "a copy of something %s cannot be labelled %s\nLeave --classification out, or give "
                "a higher level.",
                current, wanted);
}
