/* disk_growth.h - keeps one guest from taking the last of the host's disk. */
#pragma once

#include "sandbox/core/state.h"

/* Has the kernel refuse its machine's writes past what the free space allows now. The guest sees
 * an I/O error, as it would on a full host. Returns when to call again. */
Deadline disk_growth_limit(Sandbox *sandbox);
