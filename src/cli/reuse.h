/* reuse.h - `kosa8 run --name S`, when S is there already. */
#pragma once

#include "cli/create.h"

/* Adds a label, for a later run to read. */
void reuse_note(Invocation *call, CreateOptions *options, const char *key, const char *value);
/* Adds to the labels what a later run needs to tell whether its options are the same. */
void reuse_note_options(Invocation *call, CreateOptions *options);

/* Starts the sandbox, unless the options ask for another kind. Returns its description. *ret_kit is
 * set if it was made from a kit, and the caller frees it. Fails with "sandbox.not_found". */
json_t *reuse_sandbox(const CreateOptions *options, Kit **ret_kit, GError **error);
