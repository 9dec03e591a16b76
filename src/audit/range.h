/* range.h - a run of authentic entries, and what ties it to the Merkle tree.
 *
 * The peaks before a run and its lines give the root after it. That takes constant memory.
 * It fails with "audit.not_found" for an entry that is retired or past the view's tip, and
 * with "audit.busy" if entries were retired while it read. */
#pragma once

#include "audit/checkpoint.h"
#include "audit/query.h"
#include "audit/verify.h"

/* Moves `at`, which begins as a copy of view->anchor, forward to just after entry `last`. `step`,
 * unless it is NULL, sees each entry on the way, once `at` includes it. */
MUST_USE bool audit_range_advance(const AuditView *view, AuditAnchor *at, uint64_t last,
                                  AuditStep *step, void *data, GError **error);

/* For audit_checkpoint_sign(). */
AuditCheckpoint audit_range_checkpoint(const AuditView *view, const MerkleTree *tree,
                                       int64_t retention_ms);
