#include "audit/range.h"

#include <inttypes.h>

static bool check_bounds(const AuditView *view, const AuditAnchor *from, uint64_t last,
                         GError **error)
{
    return (last >= from->position.sequence && last <= view->tip.sequence) ||
           fail(error, "audit.not_found",
                "entry %" PRIu64 " is not in the log, which holds entries %" PRIu64 " to %" PRIu64,
                last, view->anchor.position.sequence + 1, view->tip.sequence);
}

typedef struct {
    AuditAnchor *at;
    Digest *digest;
    AuditStep *step;
    void *data;
    AuditReport report;
} Advance;

static bool advance_over(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    Advance *advance = data;
    advance->at->position = advance->report.end;
    merkle_add(&advance->at->tree, advance->digest, merkle_leaf(advance->digest, line));
    return !advance->step || advance->step(line, entry, advance->data, error);
}

bool audit_range_advance(const AuditView *view, AuditAnchor *at, uint64_t last, AuditStep *step,
                         void *data, GError **error)
{
    g_autoptr(Digest) digest = digest_new();
    Advance advance = { at, digest, step, data };
    AuditPosition from = at->position;
    return check_bounds(view, at, last, error) &&
           audit_walk(view, &from, last, advance_over, &advance, &advance.report, error);
}

AuditCheckpoint audit_range_checkpoint(const AuditView *view, const MerkleTree *tree,
                                       int64_t retention_ms)
{
    AuditCheckpoint checkpoint = { .size = tree->size,
                                   .root = merkle_root(tree),
                                   .first = view->anchor.position.sequence + 1,
                                   .retention_ms = retention_ms };
    g_strlcpy(checkpoint.log_id, view->key->log_id, sizeof checkpoint.log_id);
    return checkpoint;
}
