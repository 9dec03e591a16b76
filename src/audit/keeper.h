/* keeper.h - the daemon's care of its log: checkpoints, forwarding and retention. It runs no thread
 * and holds no key until one is needed. Any thread may call these. */
#pragma once

#include "audit/log.h"

typedef struct AuditKeeper AuditKeeper;

/* `log` is in `home`/audit, and must outlive the keeper. */
AuditKeeper *audit_keeper_new(AuditLog *log, const char *home);
void audit_keeper_free(AuditKeeper *keeper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditKeeper, audit_keeper_free)

/* `settings` are as audit/settings.h checks them, or NULL; `source` says whose they are. A change
 * is logged, and then sent to the sinks that it removes. */
MUST_USE bool audit_keeper_configure(AuditKeeper *keeper, const json_t *settings,
                                     const char *source, GError **error);
/* Gives the sinks a few seconds to take what is left, and ends all threads. */
void audit_keeper_stop(AuditKeeper *keeper);

/* Of all that is acknowledged now. */
json_t *audit_keeper_checkpoint(AuditKeeper *keeper, GError **error);
json_t *audit_keeper_status(AuditKeeper *keeper, GError **error);
