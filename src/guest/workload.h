/* workload.h - the cgroup that holds every process but guestd. */
#pragma once

#include <stdbool.h>

bool workload_prepare(void);
int workload_cgroup_fd(void);
/* A cgroup beside it, which is never frozen. */
int workload_rehearsal_cgroup_fd(void);
bool workload_is_empty(void);
bool workload_is_frozen(void);

/* Waits until all have stopped. If some do not in time, it thaws the rest and fails. */
bool workload_freeze(void);
bool workload_thaw(void);
/* Asks every process to end, and kills those that take too long. */
void workload_end(void);
