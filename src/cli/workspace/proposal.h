/* proposal.h - one fetch of a sandbox's changes and commits, judged and ready to show or write. */
#pragma once

#include "cli/workspace/quarantine.h"

typedef struct {
    const char *sandbox;
    char **paths; /* those asked for, from the root; empty for everything */
    Root *root;
    Baseline *baseline;
    Staging *staging;
    int content;
    Repository *repository; /* NULL in a plain folder */
    Sensitive *sensitive;
    Quarantine *quarantine;
    ChangeSet *set;
} Proposal;

/* `paths` and `allowed` are as typed, and end with NULL. */
Proposal *proposal_fetch(const char *sandbox, const char *const *paths, const char *const *allowed,
                         GError **error);
void proposal_free(Proposal *proposal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proposal, proposal_free)

/* How many changes and branches have this verdict. */
size_t proposal_count(const Proposal *proposal, Verdict verdict);
/* Writes what passed, then tells the daemon and the guest, even if it failed half-way. */
MUST_USE bool proposal_apply(Proposal *proposal, GError **error);
