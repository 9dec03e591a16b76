/* excerpt.h - the run of the audit log that covers a scope, with what ties it to the whole log. */
#pragma once

#include "audit/range.h"
#include "evidence/package.h"

typedef struct {
    uint64_t first, last;
    MerkleTree tree;      /* of the whole log, up to the tip */
    json_t *policies;     /* a set: the digests of those that the entries need */
    char *opening_policy; /* the one in force before `first`, or NULL */
} Excerpt;

void excerpt_clear(Excerpt *excerpt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Excerpt, excerpt_clear)

/* Adds the entries, earlier approvals, leaves, tip and anchor to `package`. The large ones wait in
 * nameless files in `spool_folder`. Fails for a log that is damaged anywhere. */
MUST_USE bool excerpt_take(const AuditView *view, const json_t *scope, const char *spool_folder,
                           Package *package, Excerpt *ret, GError **error);
