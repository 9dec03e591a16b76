/* workspace.h - the guest's half of loading, diff, apply and sync. Each returns an exit status. */
#pragma once

#include "guest/files/index.h"

typedef struct {
    const char *root_path, *index_path;
    int root;
    struct stat root_info;
    Index index;
} GuestWorkspace;

/* Creating as the owner saves a chown and a chmod for each file. */
void workspace_act_as_owner(const GuestWorkspace *workspace, bool as_owner);
int workspace_save_index(GuestWorkspace *workspace);

/* Unpacks standard input, and records it in the index. */
int tool_workspace_load(GuestWorkspace *workspace);
/* Every change on standard output, each with the mark of the version that it replaces. */
int tool_workspace_changes(GuestWorkspace *workspace);
/* Standard input names commits as for `git rev-list`; a pack of them goes to standard output. */
int tool_workspace_commits(GuestWorkspace *workspace);
/* Standard input holds records of the versions and commits that the host now has. */
int tool_workspace_applied(GuestWorkspace *workspace);
/* Takes the host's changes from standard input, then says what became of each. */
int tool_workspace_sync(GuestWorkspace *workspace);
/* 0 if the host has everything, 1 if not. */
int tool_workspace_status(GuestWorkspace *workspace);
