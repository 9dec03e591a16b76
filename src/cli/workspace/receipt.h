/* receipt.h - what the audit log is told of a change that is about to be applied. */
#pragma once

#include "base/json.h"
#include "cli/workspace/changes.h"

/* docs/workspace.md gives the fields. */
json_t *receipt_for(const ChangeSet *set);
