/* log.h - appends to the audit log. Any thread may call these. */
#pragma once

#include "base/json.h"

#define AUDIT_DEFAULT_SEGMENT_SIZE (64 << 20)

typedef struct AuditLog AuditLog;

typedef struct {
    const char *actor_kind; /* human, agent, tool, guest or policy */
    const char *actor;
    const char *action; /* such as sandbox.create */
    const char *target;
    const char *status; /* intent, ok, failed or denied */
    const json_t *detail;
    const json_t *refs;
} AuditEvent;

/* Creates the log in `folder` on first use, and recovers it after a crash. */
AuditLog *audit_log_open(const char *folder, GError **error);
void audit_log_free(AuditLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditLog, audit_log_free)

/* The entry is durable when this returns true. `ret_sequence` may be NULL. */
MUST_USE bool audit_log_append(AuditLog *log, const AuditEvent *event, uint64_t *ret_sequence,
                               GError **error);

/* A salted digest, to log in place of a value that may be sensitive. The caller frees it. */
char *audit_conceal(const void *value, size_t size);
