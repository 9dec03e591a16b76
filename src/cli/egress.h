/* egress.h - how the CLI names a place that a guest tried to reach. */
#pragma once

#include "base/json.h"

/* "GET example.test:8080/path", from whichever of method, name, address, port and path an entry of
 * GET .../egress has. The caller frees it. */
char *egress_entry_target(const json_t *entry);
