/* kit.h - what --kit does to `create` and `run`. */
#pragma once

#include "sandbox/kit.h"

/* Loads a kit by name or path, and adds its settings to a create request, never over the user's
 * own. `trust` is the path of a public key that must have signed it, or NULL. Does nothing slow. */
Kit *kit_prepare(const char *reference, const char *trust, json_t *request, GError **error);

/* Builds the kit's image unless it exists, and names it in the request. Uses provisional.h, so
 * nothing may be provisional yet. */
MUST_USE bool kit_ensure_image(const Kit *kit, json_t *request, GError **error);
