/* operations.h - what the route table can ask of the engine. docs/api.md gives each one's JSON. */
#pragma once

#include "sandbox/engine.h"

Operation sandbox_create, sandbox_list, sandbox_inspect, sandbox_console, sandbox_remove;
Operation sandbox_stop, sandbox_start, sandbox_suspend, sandbox_resume, sandbox_renew;
Operation sandbox_checkpoint, sandbox_checkpoints, sandbox_rewind, sandbox_fork, sandbox_restore;
Operation snapshot_create, snapshot_list, snapshot_remove, snapshot_seal;
Operation sandbox_commit;
Operation engine_status, engine_disk_usage, engine_prune, engine_set_spares;
