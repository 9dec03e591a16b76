/* networks.h - `kosa8 network`, and the --network of a new sandbox. */
#pragma once

#include "cli/command.h"

extern const Command network_command;

/* Sets the request's "networks", if there are any. Each gets all the aliases. */
MUST_USE bool networks_add_to_request(json_t *request, const char *const *networks,
                                      const char *const *aliases, GError **error);
