/* retention.h - retires old segments under an anchor. */
#pragma once

#include "audit/log.h"

/* Retires each segment whose successor began at least `retention_ms` before `now`, which is in
 * microseconds, but no entry past `delivered`, and none that fails its checks. Also closes the open
 * segment once it is a day old, so that a quiet log is retired too. */
MUST_USE bool retention_apply(AuditLog *log, const char *folder, int64_t retention_ms,
                              uint64_t delivered, int64_t now, GError **error);
