/* query.h - lists a log's entries. It vouches for none: that is audit_verify()'s job. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *sandbox; /* the entry's target, or its refs.sandbox; NULL for any */
    const char *action;  /* an action, or what precedes a dot in one; NULL for any */
    uint64_t last;       /* only this many, the newest; UINT64_MAX for all */
} AuditQuery;

/* `line` is the entry as stored: printable ASCII, without its newline. */
typedef void AuditVisitor(const char *line, const json_t *entry, void *data);

/* Oldest first. Skips what is not an entry, so that a damaged log can still be read. */
MUST_USE bool audit_query(const char *folder, const AuditQuery *query, AuditVisitor *visit,
                          void *data, GError **error);
