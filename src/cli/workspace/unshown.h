/* unshown.h - where a branch holds something other than the files that the person is shown. */
#pragma once

#include "cli/workspace/changes.h"

/* Fills branch->unshown, using `git` to read its tip. What cannot be compared counts as unshown. */
void unshown_find(GitCall git, const ChangeSet *set, Branch *branch);
