/* load.h - gives a new sandbox a private copy of a folder. */
#pragma once

#include "base/error.h"

typedef struct Workspace Workspace;

/* Before create: decides what will be copied, and refuses a folder that should not be. `copy` and
 * `exclude` are the values of --copy and --exclude; each ends with NULL, or is NULL. */
Workspace *workspace_survey(const char *folder, const char *const *copy, const char *const *exclude,
                            GError **error);
void workspace_free(Workspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workspace, workspace_free)

/* Absolute and free of links: the create request's "workspace". */
const char *workspace_root(const Workspace *workspace);

/* After create: sends the files, and says on standard error what was left out. After a failure the
 * caller should remove the sandbox, with force. */
MUST_USE bool workspace_load(Workspace *workspace, const char *sandbox, GError **error);
