/* error.h - errors with a stable code, a cause and the next thing to type.
 *
 * The code is SUBJECT.KIND, such as "sandbox.not_found", and is the GError's domain. A format may
 * hold one "\n": the cause comes before it and the fix after. Control characters in the arguments
 * are escaped. Each function returns false, for `return fail(...)`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/reader.h"

bool fail(GError **error, const char *code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Appends errno's text to the cause. The code is "disk.full" or "host.io". */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The same, for functions that return a pointer. */
#define fail_null(...) (fail(__VA_ARGS__), NULL)
#define fail_errno_null(...) (fail_errno(__VA_ARGS__), NULL)

const char *error_code(const GError *error);
bool error_is(const GError *error, const char *code);
/* The caller frees the result. */
char *error_cause(const GError *error);
/* NULL if the error names no fix. */
const char *error_fix(const GError *error);

/* By KIND: invalid 400 (wrong usage); denied, required 403; not_found 404; exists, conflict 409;
 * too_large 413; damaged, incompatible 422; busy 503 (worth retrying); timeout 504; full 507;
 * any other 500. */
int error_http_status(const GError *error);
