/* rules.h - call rules on the command line. */
#pragma once

#include "cli/command.h"

extern const Command rules_test_command;

/* Reads and checks a rule file, prints its warnings, and makes it the "rules" of a request. A NULL
 * path does nothing. */
MUST_USE bool rules_add_to_request(json_t *request, const char *path, GError **error);
