/* path.h - URL paths in one spelling, so that a limit means the same to us and to the upstream. */
#pragma once

#include <glib.h>

#include "base/reader.h"

#define EGRESS_MAX_PATH 8192

/* `path` has no query. Decodes what needs no escape, and removes empty and dot segments (RFC 3986
 * 6.2.2). NULL if it climbs above the root, or if a laxer server could find a dot segment in the
 * result. The caller frees it. */
char *egress_path_normalize(Reader path);

/* What follows `prefix` if the path is that folder or lies beneath it, or else NULL. The prefix has
 * no final slash. */
const char *egress_path_beneath(const char *path, const char *prefix);

/* '*' matches within one segment. A final segment of two stars matches its folder and all beneath.
 */
bool egress_path_matches(const char *pattern, const char *path);

/* Undoes percent escapes again and again, as a chain of careless servers would. Keeps any that is
 * malformed or would give a NUL. The caller frees the result. */
char *egress_path_decode_fully(const char *text);
