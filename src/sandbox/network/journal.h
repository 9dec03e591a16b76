/* journal.h - keeps what a sandbox's broker reports: a bounded tally, and denials in the
 * audit log at a bounded rate. Any thread may use it. */
#pragma once

#include "audit/log.h"
#include "base/fd.h"
#include "egress/tally.h"

#define JOURNAL_MAX_ENTRIES 256 /* of each: allowed, denied, and fakenet's requests */
#define JOURNAL_WINDOW_MS 10000
#define JOURNAL_DENIALS_PER_WINDOW 16

typedef struct NetworkJournal NetworkJournal;

NetworkJournal *network_journal_new(const char *sandbox, AuditLog *audit);
/* Once, before any event. */
void network_journal_set_owner(NetworkJournal *journal, const char *owner);
void network_journal_rename(NetworkJournal *journal, const char *sandbox);
void network_journal_free(NetworkJournal *journal);

/* The first few distinct denials of a window are audited at once, and the rest when it ends. */
void network_journal_record(NetworkJournal *journal, const EgressEvent *event);
/* When to call network_journal_flush(), or DEADLINE_NEVER. */
Deadline network_journal_due(NetworkJournal *journal);
/* Audits the denials that were held back. */
void network_journal_flush(NetworkJournal *journal);
void network_journal_helper_lost(NetworkJournal *journal);

/* How many events of that kind all journals have been given. */
uint64_t network_journal_total(EgressEventKind kind);
/* Adds "allowed", "denied", "requests" and "overflow". */
void network_journal_describe(NetworkJournal *journal, json_t *report);
/* How many requests each route with a budget has made, as a new object; and the same, to restore.
 */
json_t *network_journal_spent(NetworkJournal *journal);
void network_journal_set_spent(NetworkJournal *journal, const char *route, int64_t spent);
