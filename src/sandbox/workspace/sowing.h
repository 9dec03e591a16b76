/* sowing.h - gives a sandbox that nothing has used yet a disk with its workspace on it.
 *
 * A seed is loaded in a passing machine, which has no network, variables or mounts and runs no
 * command, so nothing that happens in a sandbox can reach one. */
#pragma once

#include "sandbox/archive.h"

/* {key} gives {loaded, wanted}. If it is wanted, the files may follow. */
json_t *sowing_offer(Engine *engine, const char *name, const json_t *args, GError **error);
/* Reads the tree stream for the key that was wanted, and gives {loaded}. */
json_t *sowing_receive(Engine *engine, const char *name, ArchiveRead *read, void *context,
                       GError **error);
