/* recipe.h - carries out a kit's `build` section, all of it inside a sandbox. */
#pragma once

#include "base/json.h"

/* Opens each of its npm tarballs, downloading those that are missing: an array of descriptors,
 * which closes them. */
GArray *kit_recipe_fetch(const json_t *recipe, GError **error);

MUST_USE bool kit_recipe_run(const json_t *recipe, const GArray *tarballs, const char *sandbox,
                             GError **error);
