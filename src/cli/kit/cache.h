/* cache.h - pinned npm tarballs, kept by their SHA-512 in the user's cache folder. */
#pragma once

#include "base/json.h"

/* `package` is an item of a kit's build.npm. Downloads it unless it is bundled or cached, and
 * returns a descriptor whose bytes have the pinned digest, or -1. Nothing here looks inside. */
int kit_cache_open(const json_t *package, GError **error);

/* Waits for the lock of that name. Closing the descriptor releases it. */
int kit_cache_lock(const char *name, GError **error);
