#include "sandbox/core/classification.h"

static const char *const levels[] = { "public",     "internal", "confidential",
                                      "restricted", "secret",   "top-secret",
                                      NULL };

static int rank(const char *level)
{
    for (int i = 0; levels[i]; i++)
        if (g_strcmp0(level, levels[i]) == 0)
            return i;
    return -1;
}

bool classification_check(const char *level, GError **error)
{
    if (!level || rank(level) >= 0)
        return true;
    g_autofree char *known = g_strjoinv(", ", (char **)levels);
    return fail(error, "classification.invalid",
                "'%.80s' is not a classification level\nUse one of: %s.", level, known);
}

const char *classification_higher(const char *a, const char *b)
{
    return rank(b) > rank(a) ? b : a;
}

bool classification_check_change(const char *current, const char *wanted, GError **error)
{
    if (!classification_check(wanted, error))
        return false;
    return !wanted || rank(wanted) >= rank(current) ||
           fail(error, "classification.denied",
                "a copy of something %s cannot be labelled %s\nLeave --classification out, or give "
                "a higher level.",
                current, wanted);
}
