/* secret.h - bytes that are never swapped out, dumped or inherited, and are wiped when freed. */
#pragma once

#include "base/error.h"

#define SECRET_MAX_SIZE 8192

typedef struct Secret Secret;

/* `size` zeroed bytes for the caller to fill, followed by a NUL. Fails if they cannot be locked. */
Secret *secret_new(size_t size, GError **error);
Secret *secret_from(const void *bytes, size_t size, GError **error);
/* Any thread may take or drop a reference. */
Secret *secret_ref(Secret *secret);
void secret_unref(Secret *secret);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Secret, secret_unref)

char *secret_bytes(Secret *secret);
size_t secret_size(const Secret *secret);

/* Refuses a value that could not travel in an HTTP header. `name` is for the error. */
MUST_USE bool secret_check_value(const char *name, Reader value, GError **error);

/* For a key in a file that a person saved: drops the byte order mark and all white space from the
 * first `size` bytes, and lowers their case. It works in place, and so leaves no copy. */
Reader secret_strip_layout(Secret *secret, size_t size);
