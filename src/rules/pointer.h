/* pointer.h - finds an argument by its JSON Pointer (RFC 6901). */
#pragma once

#include "base/json.h"
#include "rules/truth.h"

/* Fails with "rules.invalid". */
MUST_USE bool pointer_check(const char *pointer, GError **error);

/* Whether the argument is there, and if so borrows it. Unknown if the way to it leads through a
 * value of the wrong type, or past another key that some servers take for the same one. */
Truth pointer_find(const json_t *root, const char *pointer, const json_t **ret);

/* The same for all the names that a server may not tell apart. The caller frees it. */
char *pointer_fold_name(const char *name);
