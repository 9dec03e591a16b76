/* verify.h - checks a log against its key and tip. Changes nothing, and needs no daemon. */
#pragma once

#include "audit/folder.h"

typedef struct {
    char log_id[AUDIT_LOG_ID_LENGTH + 1];
    char key_id[AUDIT_KEY_ID_LENGTH + 1];
    AuditPosition tip;
    AuditPosition end;        /* after the last good entry, which may be past the tip */
    uint64_t unfinished_size; /* bytes after that, from a write under way or cut by a crash */
    /* If an entry is at fault: edited, deleted, inserted, reordered, truncated or replaced. */
    const char *fault;
    uint64_t faulty_entry;
} AuditReport;

/* Fails with "audit.damaged", or "audit.not_found" if there is no log. Always fills `report`. */
MUST_USE bool audit_verify(const char *folder, AuditReport *report, GError **error);

/* Checks only the tip's entry and what follows it, in a time that the log's size does not affect.
 */
MUST_USE bool audit_verify_end(const AuditFiles *files, AuditKey *key, AuditReport *report,
                               GError **error);
