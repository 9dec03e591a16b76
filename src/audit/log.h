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

/* A segment is closed once it has this many bytes. */
void audit_log_set_segment_size(AuditLog *log, uint64_t size);
/* The next entry begins a new segment. */
void audit_log_end_segment(AuditLog *log);
/* After each append, `bell`, an eventfd, is rung until it is removed. */
void audit_log_add_bell(AuditLog *log, int bell);
void audit_log_remove_bell(AuditLog *log, int bell);

/* Appends what the daemon did of its own accord. Takes `detail`. */
bool audit_log_note(AuditLog *log, const char *action, const char *target, const char *status,
                    json_t *detail, GError **error);

/* A salted digest, to log in place of a value that may be sensitive. The caller frees it. */
char *audit_conceal(const void *value, size_t size);
