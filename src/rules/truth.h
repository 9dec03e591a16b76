/* truth.h - yes, no, or "cannot tell", which a deny takes as yes and an allow takes as no. */
#pragma once

#include <stdbool.h>

typedef enum {
    TRUTH_NO,
    TRUTH_UNKNOWN,
    TRUTH_YES,
} Truth;

static inline Truth truth_of(bool value)
{
    return value ? TRUTH_YES : TRUTH_NO;
}

static inline Truth truth_not(Truth a)
{
    return (Truth)(TRUTH_YES - a);
}

static inline Truth truth_and(Truth a, Truth b)
{
    return a < b ? a : b;
}

static inline Truth truth_or(Truth a, Truth b)
{
    return a > b ? a : b;
}

static inline bool truth_holds(Truth a, bool if_unknown)
{
    return a == TRUTH_YES || (a == TRUTH_UNKNOWN && if_unknown);
}
