/* verify.h - checks a log against its key and tip. Changes nothing, and needs no daemon. */
#pragma once

#include "audit/checkpoint.h"
#include "audit/entry.h"
#include "audit/view.h"

typedef struct {
    char log_id[AUDIT_LOG_ID_LENGTH + 1];
    char key_id[AUDIT_KEY_ID_LENGTH + 1];
    uint64_t retired; /* entries up to this one are gone, under an anchor */
    AuditPosition tip;
    AuditPosition end;        /* after the last good entry, which may be past the tip */
    uint64_t unfinished_size; /* bytes after that, from a write under way or cut by a crash */
    /* If an entry is at fault: edited, deleted, inserted, reordered, truncated or replaced; or,
     * against a checkpoint, rewritten or retired. */
    const char *fault;
    uint64_t faulty_entry;
} AuditReport;

/* Both fail with "audit.damaged", or "audit.not_found" if there is no log, and always fill
 * `report`. The second also requires that the log has only grown since `checkpoint`, if given. */
MUST_USE bool audit_verify(const char *folder, AuditReport *report, GError **error);
MUST_USE bool audit_verify_against(const char *folder, const AuditCheckpoint *checkpoint,
                                   AuditReport *report, GError **error);

/* An entry that passed. `line` is without its newline. Returning false ends the walk. */
typedef bool AuditStep(Reader line, const AuditEntry *entry, void *data, GError **error);

#define AUDIT_WHOLE_LOG UINT64_MAX

/* Checks each entry after `from`, up to `last`, which is at most the tip's or is AUDIT_WHOLE_LOG.
 * `step` may be NULL. Fails with "audit.busy" if entries were retired meanwhile. */
MUST_USE bool audit_walk(const AuditView *view, const AuditPosition *from, uint64_t last,
                         AuditStep *step, void *data, AuditReport *report, GError **error);
