/* quarantine.h - a guest's commits, checked by a confined git that is outside the user's
 * repository.
 */
#pragma once

#include "cli/workspace/changes.h"
#include "cli/workspace/staging.h"

#define QUARANTINE_MAX_PACK ((uint64_t)2 << 30)
#define QUARANTINE_MAX_COMMITS 10000

typedef struct Quarantine Quarantine;

/* Borrows both. */
Quarantine *quarantine_new(const Repository *repository, const Staging *staging, GError **error);
void quarantine_free(Quarantine *quarantine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Quarantine, quarantine_free)

/* The input for the guest's workspace-commits. */
GString *quarantine_request(const Quarantine *quarantine, const ChangeSet *set, GError **error);
/* Checks the pack in the file `pack`, then gives each branch a verdict and a name. */
void quarantine_judge(Quarantine *quarantine, int pack, ChangeSet *set, Sensitive *sensitive,
                      const char *sandbox);
/* Brings a branch into the repository, with only the objects that it reaches. */
MUST_USE bool quarantine_release(const Quarantine *quarantine, Branch *branch, GError **error);
