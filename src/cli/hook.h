/* hook.h - `kosa8 rules serve`, which becomes kosa8-hook. */
#pragma once

#include "cli/command.h"

extern const Command rules_serve_command;
