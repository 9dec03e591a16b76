/* volume.h - mounts, as the command line writes them. */
#pragma once

#include "base/json.h"

/* Adds the "mounts" of a create, from each [SOURCE:]TARGET[:ro|:rw]. */
MUST_USE bool volume_options_apply(const char *const *options, json_t *request, GError **error);
/* Has the daemon that starts next allow each DIR[:rw]. If one is running, it must allow just those.
 */
MUST_USE bool volume_allow_mounts(const char *const *folders, GError **error);
