/* policy_format.h - the keys and types of a policy file. */
#pragma once

#include "base/json.h"

/* Errors are "policy.invalid", and name the line. */
json_t *policy_format_read(const char *source, const char *text, GError **error);
