/* governor.h - the policy that binds one daemon, kept in step with its files.
 *
 * It remembers in the store what has been in force, so that none can vanish or go back. */
#pragma once

#include "govern/policy.h"
#include "store/store.h"

/* Any thread may use it. */
typedef struct Governor Governor;

/* Called before a policy that is new to this store takes force. A failure refuses it. */
typedef bool PolicyWitness(void *context, const Policy *policy, const char *folder, GError **error);

typedef struct {
    const char *system_folder; /* if it holds a policy, the other counts for nothing */
    const char *home_folder;
    Store *store;
    PolicyWitness *witness;
    void *context;
} GovernorSetup;

/* It holds the blank policy until it is refreshed. Borrows the store and the context. */
Governor *governor_new(const GovernorSetup *setup);
void governor_free(Governor *governor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Governor, governor_free)

/* Cheap unless the files have changed. After one failure it always fails. */
MUST_USE bool governor_refresh(Governor *governor, GError **error);
/* A new reference to the last good one. */
Policy *governor_policy(Governor *governor);
/* Where that came from, or NULL. It lasts as long as the governor. */
const char *governor_source(Governor *governor);
