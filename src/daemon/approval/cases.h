/* cases.h - what each route does with given arguments. */
#pragma once

#include "daemon/approval/step.h"

/* Adds at least one effect. A route with no case has its row's class, and is bound to the sandbox,
 * snapshot or image in its path. */
void cases_describe(Step *step);
