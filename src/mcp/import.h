/* import.h - reads the servers of a client's .mcp.json. No I/O, and no error quotes a value. */
#pragma once

#include "base/json.h"

#define IMPORT_MAX_SIZE (4 << 20)

/* Its entries, by name. */
json_t *import_entries(const char *source, const char *text, GError **error);

/* What `mcp add` would be told: {npm | image | url, args, env (a list of NAME=VALUE), headers}.
 * Fails for a server that runs only on the host, or that would be handed a key in the clear. */
json_t *import_plan(const json_t *entry, GError **error);

/* Whether a variable or header of this name is likely to hold a key. */
bool import_is_secret_name(const char *name);
