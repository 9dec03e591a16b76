/* shipping.h - `snapshot key`, `push` and `pull`: snapshots through a registry. */
#pragma once

#include "cli/command.h"

extern const Command snapshot_key_command, snapshot_push_command, snapshot_pull_command;
