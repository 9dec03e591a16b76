/* secret.h - reads secrets from our own environment, and hands them to the daemon. */
#pragma once

#include "cli/command.h"

extern const Command secret_command;

/* The variable's value, which is not a copy. Fails with "secret.required" if it is unset or empty.
 */
const char *secret_variable(const char *name, GError **error);
MUST_USE bool secret_send(const char *sandbox, const char *name, GError **error);
