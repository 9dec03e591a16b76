/* dispatch.h - finds the command that the words name, and runs it. */
#pragma once

#include "cli/command.h"

/* The subcommands of `shortened` may be typed without its name. Returns the exit status. */
int dispatch_command(const Command *root, const Command *shortened, const char *const *words);
