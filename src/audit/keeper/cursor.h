/* cursor.h - how much of the log a sink has confirmed, kept on disk. */
#pragma once

#include "audit/view.h"
#include "base/json.h"

typedef struct {
    AuditPosition position;
    uint64_t checkpointed; /* the size of the last checkpoint that it got */
} Cursor;

/* The start of the log, unless the stored cursor is for this URL and names an entry of this log.
 * So whatever happened to the file, an entry may be sent again but none is skipped. */
Cursor cursor_load(const AuditView *view, const json_t *sink);
MUST_USE bool cursor_store(const AuditView *view, const json_t *sink, const Cursor *cursor,
                           GError **error);
