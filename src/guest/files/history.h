/* history.h - brings the host's commits into one of the guest's repositories. */
#pragma once

#include "channel/wire/tree_sync.h"
#include "guest/files/workspace.h"

typedef struct {
    const GuestWorkspace *workspace;
    int top;                     /* the repository's working tree, with SYNC_INCOMING beneath it */
    bool is_whole;               /* the host sent every object, and not only new ones */
    bool has_conflicts;          /* so a commit on the host's HEAD would undo some of its changes */
    const char *followed, *head; /* the host's HEAD at the last sync, and now */
} History;

/* Moves no branch that has commits of its own, and removes what was sent. */
SyncOutcome history_update(const History *history);
