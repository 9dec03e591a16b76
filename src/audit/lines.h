/* lines.h - streams a log's lines in constant memory. */
#pragma once

#include "base/error.h"

typedef struct AuditLines AuditLines;

typedef enum {
    LINE_WHOLE,
    LINE_UNFINISHED, /* the file ends before its newline */
    LINE_TOO_LONG,   /* a piece of a line that is past the limit */
    LINE_SEGMENT,    /* no line: only from audit_reader_next() */
    LINE_END,
    LINE_ERROR,
} LineKind;

/* Borrows `fd`. Reads from `offset` to where the file ends now, so a busy log has an end too. */
AuditLines *audit_lines_new(int fd, uint64_t offset, GError **error);
void audit_lines_free(AuditLines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditLines, audit_lines_free)

/* `ret` is without its newline, and lasts until the next call. Only LINE_ERROR sets `error`. */
LineKind audit_lines_next(AuditLines *lines, Reader *ret, GError **error);
/* Where reading stops. */
uint64_t audit_lines_end(const AuditLines *lines);
