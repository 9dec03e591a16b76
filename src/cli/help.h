/* help.h - the text of --help, and "did you mean". */
#pragma once

#include <stdio.h>

#include "cli/command.h"

void help_print_command(const char *path, const Command *command, const Option *options);
/* For a command with subcommands. The list of `shortened`, unless it is NULL, is shown too. */
void help_print_group(FILE *out, const char *path, const Command *group, const Command *shortened);

/* The choice that `word` is probably a slip for, or NULL if none is close. */
const char *help_suggest(const char *word, const char *const *choices);
