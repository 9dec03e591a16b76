/* guest_git.h - builds the .git that a guest gets. Only what is named here goes in, so no
 * credential, hook, reflog, stash or unreachable object can. */
#pragma once

#include "cli/workspace/repository.h"

/* Writes all but its objects and its index. The commits at the tips of the refs are added to
 * `tips`, one a line. */
MUST_USE bool guest_git_outline(const Repository *repository, const char *folder, GString *tips,
                                GError **error);
/* The branch that HEAD names in such a folder, in full, or else its commit. The caller frees it. */
char *guest_git_head(const char *folder, GError **error);

/* `absent` lists the tracked files that stay out, each ending with a NUL. With `had`, a list
 * of commits, it has no index and none of the objects that those reach. */
MUST_USE bool guest_git_build(const Repository *repository, const char *folder,
                              const GString *absent, const GString *had, GString *tips,
                              GError **error);

/* `url` with no user, password or query, or NULL if that cannot be made sure. The caller frees it.
 */
char *guest_git_clean_url(const char *url);
