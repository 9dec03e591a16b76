/* create.h - the cases of the routes that make sandboxes. */
#pragma once

#include "daemon/approval/step.h"

void describe_create(Step *step);
void describe_fork(Step *step);
/* `how` may hold its aliases. */
void describe_joining(Step *step, const char *who, const char *network, const json_t *how);
