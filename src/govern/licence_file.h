/* licence_file.h - the installed licence, in the state folder.
 *
 * It is a file of its own, read only to be reported, so that no damage to it can stop a daemon. */
#pragma once

#include "govern/licence.h"

bool licence_file_exists(const char *home);
/* Its record, which has the right form and may not verify. */
json_t *licence_file_read(const char *home, GError **error);
MUST_USE bool licence_file_write(const char *home, const json_t *record, GError **error);
