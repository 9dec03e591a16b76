/* match.h - finds a call among the steps of an approval, or says how it differs from them. */
#pragma once

#include "base/json.h"

/* The first of `steps` that is `step` byte for byte, and is false in `spent`. Fails with
 * "approval.denied". */
MUST_USE bool match_step(const json_t *steps, const json_t *spent, const json_t *step,
                         size_t *ret_index, GError **error);
