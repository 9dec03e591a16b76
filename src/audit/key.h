/* key.h - audit.key: a log's identity and the secret that authenticates it. */
#pragma once

#include "crypto/hmac.h"

#define AUDIT_KEY_FILE "audit.key"
#define AUDIT_LOG_ID_LENGTH 32
#define AUDIT_KEY_ID_LENGTH 16

typedef struct {
    char log_id[AUDIT_LOG_ID_LENGTH + 1];
    char id[AUDIT_KEY_ID_LENGTH + 1];
    Hmac *hmac;
} AuditKey;

/* Makes a new log's key and writes it to `fd`, durably. */
AuditKey *audit_key_create(int fd, GError **error);
AuditKey *audit_key_read(int fd, GError **error);
/* The MAC of `label`, the version, the two IDs and `values`, which ends with NULL. */
void audit_key_mac(AuditKey *key, const char *label, const char *const *values,
                   char ret[static DIGEST_HEX_LENGTH + 1]);
void audit_key_free(AuditKey *key);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditKey, audit_key_free)
