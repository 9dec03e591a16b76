/* presets.h - @npm, @pip and @apt: downloads from wherever the host's own clients fetch. */
#pragma once

#include "base/json.h"

/* Adds the preset's rules to the "downloads" of a "network" object, and what points the guest's
 * client at the same registry to its "environment" or "apt_sources". */
MUST_USE bool network_preset_expand(const char *preset, json_t *network, GError **error);

/* The array at `key`, made if it is missing. Borrowed. */
json_t *network_list(json_t *network, const char *key);
