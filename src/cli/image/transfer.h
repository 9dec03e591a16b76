/* transfer.h - a pull or a push, with the user's credentials and its progress on standard error. */
#pragma once

#include "base/json.h"
#include "base/secret.h"

/* `verb` is "pull" or "push". `platform` may be NULL. Returns the daemon's result. */
json_t *transfer_image(const char *verb, const char *image, const char *platform, bool quiet,
                       GError **error);
/* The same for a snapshot's route. `key` is in hex. */
json_t *transfer_snapshot(const char *path, const char *image, Secret *key, bool quiet,
                          GError **error);
