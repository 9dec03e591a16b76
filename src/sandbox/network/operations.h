/* operations.h - the routes that show and change a sandbox's egress. */
#pragma once

#include "sandbox/engine.h"

Operation sandbox_egress;
Operation sandbox_change_egress;
