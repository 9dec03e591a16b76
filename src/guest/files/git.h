/* git.h - runs the guest's git as the workspace's owner, since its settings can name programs. */
#pragma once

#include "guest/files/workspace.h"

/* In the open folder `top`. */
pid_t git_start(const GuestWorkspace *workspace, int top, const char *const *argv, int input,
                int output);
bool git_succeeds(pid_t pid);
