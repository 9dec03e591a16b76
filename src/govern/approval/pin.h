/* pin.h - holds a handler to the very things that were approved.
 *
 * The gate learns what each name stands for, and the handler looks it up again a moment later. So
 * that nothing can be swapped in between, each look-up asks here. */
#pragma once

#include "base/json.h"

/* For this thread, until it is called with NULL. Borrows a step's "bound". */
void pins_set(const json_t *bound);
/* Whether pin_check() would look at an identity, for those that take work to find. */
bool pin_exists(const char *kind, const char *name);
/* Passes unless the name is pinned to another identity. */
MUST_USE bool pin_check(const char *kind, const char *name, const char *identity, GError **error);
