/* checkpoints.h - a checkpoint that nobody asked for. */
#pragma once

#include "sandbox/core/state.h"

/* It is labelled "auto", and such ones are the first to make room for others. */
MUST_USE bool checkpoint_take_automatic(HeldSandbox *sandbox, GError **error);
