/* baseline.h - what the host remembers about a workspace. The CLI writes it; we only keep it. */
#pragma once

#include "sandbox/sandbox.h"

/* The host's files as the guest last had them. It belongs with the guest's disk: a checkpoint, fork
 * or snapshot takes it along, and a rewind or restore brings it back. */
#define WORKSPACE_BASELINE_FILE "baseline"
/* What `kosa8 diff` last showed. It stays with the sandbox, whatever happens to the disk. */
#define WORKSPACE_REVIEW_FILE "review"
#define WORKSPACE_RECORD_MAX_SIZE ((size_t)128 << 20)

/* `file` is one of the two above. A record that was never written is empty. */
GBytes *workspace_record_read(const Sandbox *sandbox, const char *file, GError **error);
MUST_USE bool workspace_record_write(const Sandbox *sandbox, const char *file, const void *bytes,
                                     size_t size, GError **error);
