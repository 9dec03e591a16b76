/* refs.h - reads a repository's branch tips without starting git, which is slow or absent. */
#pragma once

#include "base/reader.h"

#define REFS_LINE_SIZE 1024

/* `ref` is "HEAD", "refs/stash" or "refs/heads/...". Returns false to stop. */
typedef bool RefVisit(void *context, const char *ref, const char *commit);

/* HEAD comes first. False if a visit was. */
MUST_USE bool refs_visit(int git_folder, RefVisit *visit, void *context);
/* The commit of a branch, given in full, or of "HEAD". False if it has none. */
bool refs_resolve(int git_folder, const char *ref, char ret[static REFS_LINE_SIZE]);
/* The branch that HEAD names, in full, or else its commit. */
MUST_USE bool refs_read_head(int git_folder, char ret[static REFS_LINE_SIZE]);
