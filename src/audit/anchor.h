/* anchor.h - all that is needed to check what follows an entry, without the entries before it. */
#pragma once

#include "audit/merkle.h"
#include "audit/tip.h"

#define AUDIT_ANCHOR_FILE "audit.anchor"
#define AUDIT_TREE_FILE "audit.tree"

typedef struct {
    AuditPosition position;
    MerkleTree tree; /* of entries 1 to position.sequence */
} AuditAnchor;

/* A stored anchor lies between two segments. Neither kind passes for the other. */
typedef enum {
    ANCHOR_RETENTION, /* audit.anchor: the entries up to it were retired */
    ANCHOR_SHORTCUT,  /* audit.tree: spares the daemon from hashing closed segments again */
} AnchorKind;

/* `file` is the whole of one. With a NULL `key` only its spelling is checked. */
MUST_USE bool audit_anchor_parse(Reader file, AnchorKind kind, AuditKey *key, AuditAnchor *ret);
/* Without the file, it is the point before entry 1. */
MUST_USE bool audit_anchor_read(const char *folder, AnchorKind kind, AuditKey *key,
                                AuditAnchor *ret, GError **error);
/* Durable when this returns true. */
MUST_USE bool audit_anchor_write(const char *folder, AnchorKind kind, AuditKey *key,
                                 const AuditAnchor *anchor, GError **error);
