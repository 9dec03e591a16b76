/* classification.h - a label for how sensitive a sandbox's content is. It can rise, never fall.
 *
 * The policy orders the levels. NULL is no label, which is below them all, and a level that the
 * policy does not list is above them all. */
#pragma once

#include "sandbox/engine.h"

/* For a label that something has already. */
MUST_USE bool classification_check_listed(Engine *engine, const char *level, GError **error);
const char *classification_higher(Engine *engine, const char *a, const char *b);
/* Whether a copy of something labelled `current` may be labelled `wanted` (NULL: the same). */
MUST_USE bool classification_check_change(Engine *engine, const char *current, const char *wanted,
                                          GError **error);
