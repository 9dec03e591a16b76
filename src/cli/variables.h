/* variables.h - the values of -e and --env-file. No error quotes a value. */
#pragma once

#include "base/json.h"

/* NAME=VALUE, or NAME alone for our own variable of that name. */
MUST_USE bool variables_assign(json_t *variables, const char *assignment, GError **error);
/* One assignment a line. docs/cli.md gives the format. */
MUST_USE bool variables_read_file(json_t *variables, const char *path, GError **error);
/* Sets the "env" of a request, if there is any: from the files, and then the assignments. */
MUST_USE bool variables_add_to_request(json_t *request, const char *const *files,
                                       const char *const *assignments, GError **error);
