/* live.h - which host folders a guest may be given to change directly. */
#pragma once

#include "base/error.h"

/* Opens the folder, following links, and checks what was opened, so that swapping a link afterwards
 * gains nothing. Returns the descriptor or -1. *ret_path, if wanted, is where it really is. */
int live_open(const char *path, const char *home, char **ret_path, GError **error);
