/* project.h - a folder's kosa8.yaml, which counts only once a person has trusted its content. */
#pragma once

#include "cli/create.h"

/* Fills in what `options` leave unsaid from the file in their workspace, if there is one and it is
 * trusted, now or before. What it adds lasts as long as `call`. */
MUST_USE bool project_apply(Invocation *call, CreateOptions *options, GError **error);

/* Says so if a sandbox was not made with the file that is trusted in its folder now. */
void project_mention_change(const json_t *sandbox, const char *folder);
