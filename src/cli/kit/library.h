/* library.h - finds kits, reads them and checks their signatures. */
#pragma once

#include "sandbox/kit.h"

/* The names of the built-in kits, then of the user's own. Free with g_strfreev(). */
char **kit_library_names(void);
bool kit_library_is_built_in(const char *name);

/* A reference is a path if it has a slash or ends in .yaml, .yml or .json, and else a name. */
char *kit_library_path(const char *reference, GError **error);

/* With `trust`, the path of a public key, the kit's signature must be that key's. `ret_text`, if
 * wanted, is the very text that was checked and parsed. */
Kit *kit_library_load(const char *reference, const char *trust, char **ret_text, GError **error);

/* Where the signature of the kit file at `path` is kept. */
char *kit_signature_path(const char *path);

/* A kit chooses which of our variables go where, and what may be reached. Unless it is built in,
 * this says so on standard error, for the create request that it has amended. */
void kit_library_disclose(const Kit *kit, const char *reference, const json_t *request);
