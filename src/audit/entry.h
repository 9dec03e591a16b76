/* entry.h - one line of the log: its spelling and its MAC. docs/formats.md specifies both. */
#pragma once

#include "audit/key.h"
#include "audit/log.h"

/* With its newline. */
#define AUDIT_MAX_LINE_SIZE (1 << 20)
#define AUDIT_NUMBER_CAPACITY sizeof "18446744073709551615"

typedef enum {
    ENTRY_VERSION,
    ENTRY_LOG,
    ENTRY_KEY,
    ENTRY_SEQUENCE,
    ENTRY_TIME,
    ENTRY_ACTOR_KIND,
    ENTRY_ACTOR,
    ENTRY_ACTION,
    ENTRY_TARGET,
    ENTRY_STATUS,
    ENTRY_DETAIL,
    ENTRY_REFS,
    ENTRY_PREVIOUS,
    ENTRY_MAC,
    ENTRY_FIELD_COUNT,
} EntryField;

/* Borrows its line. Each field is as spelled there; a string is without its quotes. */
typedef struct {
    Reader fields[ENTRY_FIELD_COUNT];
    uint64_t sequence;
} AuditEntry;

/* Decimal, with no sign and no leading zero. */
MUST_USE bool audit_number_parse(Reader digits, uint64_t *ret);

/* As entries spell a time, so that the order of the text is that of the times. Free the first's. */
char *audit_time_format(int64_t microseconds);
MUST_USE bool audit_time_parse(Reader text, int64_t *ret_microseconds);

/* `line` is without its newline. */
MUST_USE bool audit_entry_parse(Reader line, AuditEntry *ret);
MUST_USE bool audit_entry_is_authentic(const AuditEntry *entry, AuditKey *key);
/* One field as JSON, a new reference; NULL if it is not JSON, as in a forged entry. */
json_t *audit_entry_value(const AuditEntry *entry, EntryField field);

/* An event, spelled out but not yet given its place in the chain. */
typedef struct AuditDraft AuditDraft;

AuditDraft *audit_draft_new(const AuditEvent *event, GError **error);
void audit_draft_free(AuditDraft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditDraft, audit_draft_free)

/* Appends the finished line to `lines`. `mac` holds the previous entry's, and then this one's. */
void audit_draft_finish(const AuditDraft *draft, AuditKey *key, uint64_t sequence,
                        char mac[static DIGEST_HEX_LENGTH + 1], GString *lines);
