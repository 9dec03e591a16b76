/* batch.h - entries and checkpoints, as the bytes that one kind of sink takes. */
#pragma once

#include "audit/view.h"
#include "base/json.h"

/* A batch ends with the entry that takes it past this. Splunk's least limit is 1 MB. */
#define BATCH_SIZE (512 << 10)

/* Adds the entries after `at`, up to `last` or until the batch is full, and moves `at`. An entry is
 * not checked first: one that was changed must not keep all later ones from the sink. */
MUST_USE bool batch_add_entries(GString *batch, const json_t *sink, const AuditView *view,
                                AuditPosition *at, uint64_t last, GError **error);
void batch_add_checkpoint(GString *batch, const json_t *sink, const json_t *checkpoint);
