/* housekeeper.h - the thread that notices ended machines and expiry, and frees what is unused. */
#pragma once

#include "sandbox/core/state.h"

/* It sleeps until engine_ring(), a machine's end or a deadline. */
void housekeeper_start(Engine *engine);
