/* wipe.h - `rm --wipe`: begin before the record is removed, and finish after. */
#pragma once

#include "sandbox/core/state.h"

/* Takes `layers`, and has the private ones shredded when their last holder goes, even after a
 * crash. Returns their sizes by digest, which holds none of them. The seeds of the profile's
 * workspace go too. */
json_t *wipe_begin(Engine *engine, const json_t *profile, Chain *layers, GError **error);
/* Returns once all that nobody else holds is overwritten, verified and gone, and says so in
 * `result`. `owner` (optional) is what the other files went to the shredder as. */
MUST_USE bool wipe_finish(Engine *engine, const json_t *layers, const char *owner, json_t *result,
                          GError **error);
