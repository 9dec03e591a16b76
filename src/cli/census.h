/* census.h - lists of a guest's files, and what differs between two of them. */
#pragma once

#include "base/json.h"

#define CENSUS_MAX_SIZE (64 << 20)
#define CENSUS_MAX_CHANGES 10000

/* What the guest's files-census tool prints. */
GBytes *census_take(const char *sandbox, GError **error);
/* {files: [{path, change: added|modified|deleted, type, size}], omitted}, in order of path. Paths
 * are escaped. */
json_t *census_compare(GBytes *before, GBytes *after, GError **error);
