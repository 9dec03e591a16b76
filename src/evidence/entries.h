/* entries.h - reading a package's log entries, and which of them are about what it was asked for.
 */
#pragma once

#include "audit/entry.h"

#define ACTION_GRANTED "approval.granted"
#define ACTION_CONSUMED "approval.consumed"
#define ACTION_SEALED "seal.record"
#define ACTION_INSTALLED "policy.install"

/* False at the end, or at a line that is no entry; `lines` then still begins with it. */
MUST_USE bool entries_next(Reader *lines, AuditEntry *ret, Reader *ret_line);

bool entry_is(const AuditEntry *entry, const char *action);
bool entry_has_status(const AuditEntry *entry, const char *status);
/* ENTRY_DETAIL or ENTRY_REFS, as a new reference; NULL if it is not valid JSON. */
json_t *entry_object(const AuditEntry *entry, EntryField field);
/* Any other field, with its escapes undone. The caller frees it. */
char *entry_text(const AuditEntry *entry, EntryField field);

typedef struct Scope Scope;

/* From {sandbox?, since?, until?}, which it borrows. */
Scope *scope_new(const json_t *description);
void scope_free(Scope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scope, scope_free)

/* Show it each entry in order: a sandbox's scope takes in its clones as they are made. */
bool scope_includes(Scope *scope, const AuditEntry *entry);
