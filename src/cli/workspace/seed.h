/* seed.h - starts a large workspace from the disk that the daemon kept of the same content. */
#pragma once

#include "cli/workspace/survey.h"

/* Below both, copying is quicker than changing disks. */
#define SEED_MIN_ENTRIES 1000
#define SEED_MIN_BYTES ((uint64_t)32 << 20)

/* Whether the sandbox now has the workspace, whose baseline is then complete. If not, for whatever
 * reason, it is as it was and the files must be copied. */
MUST_USE bool seed_load(Workspace *workspace, const char *sandbox);
