/* checkpoint.h - a signed statement of the log's Merkle root. Kept elsewhere, it exposes a rewrite
 * even by someone who holds every key on this host. docs/formats.md specifies it. */
#pragma once

#include "audit/key.h"
#include "audit/merkle.h"
#include "crypto/envelope.h"

#define AUDIT_CHECKPOINT_MAX_FILE_SIZE 16384
/* In the state folder. Its public half has ".pub" after that. */
#define AUDIT_CHECKPOINT_KEY_PATH "keys/audit-checkpoint.key"

typedef struct {
    char log_id[AUDIT_LOG_ID_LENGTH + 1];
    uint64_t size; /* it covers entries 1 to this */
    MerkleHash root;
    uint64_t first;       /* the first entry that was not yet retired */
    int64_t retention_ms; /* how long entries were to be kept; 0 for ever */
    char time[sizeof "2026-01-31T09:30:00.000000Z"];
    char signer[DIGEST_HEX_LENGTH + 1]; /* the key's ID */
} AuditCheckpoint;

/* Supplies `time` and `signer` itself. */
json_t *audit_checkpoint_sign(const AuditCheckpoint *checkpoint, const Key *key, GError **error);

/* With a NULL `trusted`, checks the signature against the public key inside the checkpoint. Fails
 * with "checkpoint.damaged", "checkpoint.incompatible" or as envelope_verify() does. */
MUST_USE bool audit_checkpoint_parse(const json_t *object, const Key *trusted, AuditCheckpoint *ret,
                                     GError **error);
/* The same, from a file that a person kept. */
MUST_USE bool audit_checkpoint_load(const char *path, const Key *trusted, AuditCheckpoint *ret,
                                    GError **error);
