/* install.h - puts a bundle in PREFIX/lib/kosa8, whole or not at all. */
#pragma once

#include "base/json.h"

/* `manifest` is from bundle_open(), and `prefix` is absolute. */
MUST_USE bool bundle_install(const char *folder, const json_t *manifest, const char *prefix,
                             GError **error);
