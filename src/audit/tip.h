/* tip.h - audit.head: an authenticated note of where the log ends, which exposes truncation. */
#pragma once

#include "audit/key.h"

#define AUDIT_TIP_FILE "audit.head"

/* The point just after an entry. */
typedef struct {
    uint64_t sequence;
    uint64_t offset; /* in its segment */
    char mac[DIGEST_HEX_LENGTH + 1];
    uint64_t first; /* the first entry of that segment */
} AuditPosition;

/* The point before the first entry. */
AuditPosition audit_position_start(void);

/* Reads how a tip and an anchor both begin, up to the end of "entry". Authenticates nothing. */
MUST_USE bool audit_position_take(Reader *file, AuditPosition *ret);

/* False unless `file` is an authentic tip. */
MUST_USE bool audit_tip_parse(Reader file, AuditKey *key, AuditPosition *ret);
MUST_USE bool audit_tip_read(int fd, AuditKey *key, AuditPosition *ret, GError **error);
/* Durable when this returns true. */
MUST_USE bool audit_tip_write(int fd, AuditKey *key, const AuditPosition *tip, GError **error);
