/* refs.h - reads a repository's branch tips without starting git, which is slow or absent. */
#pragma once

#include "base/reader.h"

/* `ref` is "HEAD", "refs/stash" or "refs/heads/...". Returns false to stop. */
typedef bool RefVisit(void *context, const char *ref, const char *commit);

/* HEAD comes first. False if a visit was. */
MUST_USE bool refs_visit(int git_folder, RefVisit *visit, void *context);
