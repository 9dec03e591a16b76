/* binds.h - host folders and files mounted in a sandbox, within what the daemon was allowed. */
#pragma once

#include "sandbox/core/state.h"

/* The decision alone. `allowed` lists "DIR" or "DIR:rw", separated by commas, and may be NULL.
 * All paths are real ones. */
MUST_USE bool binds_check_allowed(const char *allowed, const char *path, bool read_only,
                                  GError **error);

/* Checks a new bind mount, and makes its source a real path. */
MUST_USE bool binds_settle(Engine *engine, const Record *record, json_t *mount, GError **error);
bool binds_any(const json_t *profile);
/* Checks them all again, and returns one folder that holds each under its slot, or -1. */
int binds_gather(Engine *engine, const json_t *profile, GError **error);
