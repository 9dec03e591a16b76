/* classification.h - a label for how sensitive a sandbox's content is. It can rise, never fall. */
#pragma once

#include "base/error.h"

/* NULL is no label, which is below every level. */
MUST_USE bool classification_check(const char *level, GError **error);
const char *classification_higher(const char *a, const char *b);
/* Whether a copy of something labelled `current` may be labelled `wanted` (NULL: the same). */
MUST_USE bool classification_check_change(const char *current, const char *wanted, GError **error);
