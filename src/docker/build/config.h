/* config.h - the instructions that change only an image's config. No I/O. */
#pragma once

#include "docker/build/dockerfile.h"

/* Refuses one of another kind. `variables` are those that its words may name. */
MUST_USE bool config_apply(json_t *config, const Instruction *instruction, const json_t *variables,
                           GError **error);
/* For `commit --change`: an array of such lines, or NULL. */
MUST_USE bool config_apply_changes(json_t *config, const json_t *changes, GError **error);
/* The instruction's list, or its text after the config's shell. */
json_t *config_command(const json_t *config, const Instruction *instruction);
