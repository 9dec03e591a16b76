/* git.h - points the guest's git at the broker, for each host that has a secret. */
#pragma once

#include "egress/settings.h"

/* Adds variables that turn SSH remotes into HTTPS, and answer for them with the placeholder. No
 * file changes, so they hold in submodules and fresh clones too, and never come back in a diff. */
void git_add_environment(const EgressSettings *settings, json_t *environment);
