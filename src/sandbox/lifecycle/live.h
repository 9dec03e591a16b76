/* live.h - which host folders a guest may be given to change directly. */
#pragma once

#include "base/error.h"

/* Opens the folder, following links, and checks what was opened, so that swapping a link afterwards
 * gains nothing. Returns the descriptor or -1. *ret_path, if wanted, is where it really is. */
int live_open(const char *path, const char *home, char **ret_path, GError **error);
/* The same for a bind mount, which may also be a regular file. */
int live_open_file(const char *path, const char *home, char **ret_path, GError **error);
/* It was granted as a real path, and another sandbox may have put a link there since. */
MUST_USE bool live_check_unmoved(const char *granted, const char *real, GError **error);
/* Both are real paths. */
bool live_is_within(const char *path, const char *folder);
