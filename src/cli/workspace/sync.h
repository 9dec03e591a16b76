/* sync.h - gives a sandbox what has changed on the host since it was last given anything. */
#pragma once

#include "channel/wire/tree_sync.h"
#include "cli/workspace/survey.h"

typedef struct {
    const char *status; /* "added", "modified" or "deleted"; NULL for a repository */
    SyncOutcome outcome;
} Offer;

typedef struct {
    Baseline *baseline;   /* what the guest was given */
    Workspace *workspace; /* the host as it is now */
    GTree *offers;        /* the path of a file or a .git, to Offer */
} Sync;

void sync_clear(Sync *sync);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sync, sync_clear)

/* Fills a zeroed Sync. `resolved` are paths as typed, and end with NULL. */
MUST_USE bool sync_run(Sync *sync, const char *sandbox, const char *const *resolved,
                       GError **error);
/* Reads the output of the guest's workspace-sync. It can only pick an outcome for each offer. */
MUST_USE bool sync_read_outcomes(GTree *offers, TreeSource *source, void *context);
