/* variables.h - the values of -e and --env-file. No error quotes a value. */
#pragma once

#include "base/json.h"

/* NAME=VALUE, or NAME alone for our own variable of that name. */
MUST_USE bool variables_assign(json_t *variables, const char *assignment, GError **error);
/* One assignment a line. docs/cli.md gives the format. */
MUST_USE bool variables_read_file(json_t *variables, const char *path, GError **error);
