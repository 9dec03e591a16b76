/* listing.h - the entries that a person asks for, and the verdict on the log, as the CLI and the
 * API both give them. */
#pragma once

#include "audit/query.h"
#include "audit/verify.h"

typedef struct {
    AuditVisitor *visit;
    /* Called while following, when nothing is new. It pauses a moment, and is false to end. */
    bool (*idle)(void *data);
    void *data;
    /* Optional: whether this listener may see the entry. */
    bool (*admits)(const AuditEntry *entry, void *data);
} AuditListener;

/* `args` holds sandbox, action, actor, status, since, until, last and follow, all optional. A
 * damaged log is listed all the same, and then this fails as audit_verify() does. */
MUST_USE bool audit_list(const char *folder, const json_t *args, const AuditListener *listener,
                         GError **error);

/* Verifies the log, and returns what `audit verify --json` prints. `checkpoint` may be NULL. */
json_t *audit_verdict(const char *folder, const AuditCheckpoint *checkpoint);
