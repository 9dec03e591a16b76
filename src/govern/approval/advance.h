/* advance.h - the policy's `approved_in_advance`: routine effects that nobody is asked about. */
#pragma once

#include "base/yaml.h"

/* One entry, for the policy's format. */
extern const YamlShape advance_entry_shape;

/* Whether the entries for the effect's action, between them, cover every one of its values. */
bool advance_covers(const json_t *entries, const json_t *effect);
