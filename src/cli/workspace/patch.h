/* patch.h - the unified diff of two texts. */
#pragma once

#include "base/error.h"

/* Past this many edits, the lines between the first and last difference are all shown as changed.
 */
#define PATCH_MAX_EDITS 2000

typedef struct {
    GString *hunks; /* raw: escape it before showing it */
    size_t additions, deletions;
} Patch;

Patch patch_between(Reader old, Reader new);
void patch_clear(Patch *patch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Patch, patch_clear)
