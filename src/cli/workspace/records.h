/* records.h - the two records that the daemon keeps for us, for each sandbox. */
#pragma once

#include "cli/workspace/beneath.h"

/* `which` is "baseline" or "review". One that was never stored is empty. */
GBytes *record_fetch(const char *sandbox, const char *which, GError **error);
/* Takes `bytes`; NULL stands for a record too large to format. */
MUST_USE bool record_store(const char *sandbox, const char *which, GBytes *bytes, GError **error);

/* The folder that a sandbox has a copy of. The caller frees *ret_baseline, even after a failure. */
Root *record_open_workspace(const char *name, Baseline **ret_baseline, GError **error);
