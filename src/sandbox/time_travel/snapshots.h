/* snapshots.h - named snapshots, which outlive their sandbox. */
#pragma once

#include "sandbox/core/state.h"

/* Whether `name` is valid and free, to refuse early what snapshots_add() would refuse. */
MUST_USE bool snapshots_check_name(Engine *engine, const char *name, GError **error);
/* Stores it under its name, and returns its description. */
json_t *snapshots_add(Engine *engine, Snapshot *snapshot, GError **error);
