/* port.h - the -p flag of `create` and `run`. */
#pragma once

#include "base/json.h"

/* Each value is [127.0.0.1:]HOST:GUEST or GUEST alone, which picks a free host port. The result is
 * a request's "ports", empty for NULL. */
json_t *port_options_parse(const char *const *values, GError **error);
/* Says on standard error where each of the "ports" of `sandbox`, the daemon's reply, listens. */
void port_print_published(const json_t *sandbox);
