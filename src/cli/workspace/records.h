/* records.h - the two records that the daemon keeps for us, for each sandbox. */
#pragma once

#include "cli/workspace/baseline.h"

/* `which` is "baseline" or "review". One that was never stored is empty. */
GBytes *record_fetch(const char *sandbox, const char *which, GError **error);
/* Takes `bytes`; NULL stands for a record too large to format. */
MUST_USE bool record_store(const char *sandbox, const char *which, GBytes *bytes, GError **error);
