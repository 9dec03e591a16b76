/* query.h - chooses among a log's entries. It vouches for none: that is audit_verify()'s job. */
#pragma once

#include "audit/entry.h"

/* A NULL admits any. */
typedef struct {
    const char *sandbox; /* the entry's target, or its refs.sandbox */
    const char *action;  /* an action, or what precedes a dot in one */
    uint64_t last;       /* only this many, the newest; UINT64_MAX for all */
    const char *actor;   /* a name, a kind, or KIND:NAME */
    const char *status;
    const char *since, *until; /* from audit_query_time(); `until` itself is left out */
    bool (*admits)(const AuditEntry *entry, void *context);
    void *context;
} AuditQuery;

/* From RFC 3339, a date, or a duration before now, to a time as entries spell it. A time without a
 * zone is UTC. `what` names it in errors. The caller frees it. */
char *audit_query_time(const char *what, const char *text, GError **error);

bool audit_query_matches(const AuditQuery *query, const AuditEntry *entry);

/* `line` is the entry as stored: printable ASCII, without its newline. */
typedef bool AuditVisitor(Reader line, void *data, GError **error);

/* Oldest first, up to entry `end`. Skips what is not an entry and needs no key, so that a damaged
 * log can still be read. */
MUST_USE bool audit_query(const char *folder, const AuditQuery *query, uint64_t end,
                          AuditVisitor *visit, void *data, GError **error);
