/* guest_git.h - builds the .git that a guest gets. Only what is named here goes in, so no
 * credential, hook, reflog, stash or unreachable object can. */
#pragma once

#include "cli/workspace/repository.h"

/* `absent` lists the tracked files that stay out, each ending with a NUL. The commits at the tips
 * of the refs are added to `known`, one a line. */
MUST_USE bool guest_git_build(const Repository *repository, const char *folder,
                              const GString *absent, GString *known, GError **error);

/* `url` with no user, password or query, or NULL if that cannot be made sure. The caller frees it.
 */
char *guest_git_clean_url(const char *url);
