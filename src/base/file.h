/* file.h - whole files and folders on the host. */
#pragma once

#include "base/error.h"

/* NUL-terminated; the caller frees it. Fails with "file.not_found" or "file.too_large". */
char *file_read(const char *path, size_t max_size, size_t *ret_size, GError **error);
/* A file that a person wrote, as UTF-8 with LF endings, whatever its BOM and line endings. */
char *file_read_text(const char *path, size_t max_size, GError **error);
/* The same for its bytes. NULL if they are not text. */
char *file_decode_text(Reader bytes);

/* Replaces `path` durably, with mode 0600: after a crash it holds the old bytes or the new. */
MUST_USE bool file_replace(const char *path, const void *bytes, size_t size, GError **error);

/* With its parents, and mode 0700. */
MUST_USE bool folder_make(const char *path, GError **error);
MUST_USE bool folder_sync(const char *path, GError **error);
/* The names in a folder, sorted; none if it is missing. Free with g_strfreev(). */
char **folder_list(const char *path);
/* Removes a file or a whole folder, following no link. What is already gone counts as removed. */
bool path_remove(const char *path, GError **error);
