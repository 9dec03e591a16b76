/* segments.h - the closed segments of a log, and the lines of all its segments in order. */
#pragma once

#include "audit/lines.h"
#include "audit/tip.h"

/* The caller frees it. */
char *audit_segment_name(uint64_t first);
bool audit_segment_is_closed(const char *folder, uint64_t first);
/* The first entry of each closed segment, as uint64_t, ascending. A missing folder has none. */
GArray *audit_segments_list(const char *folder, GError **error);

typedef struct AuditReader AuditReader;

/* Starts at `from`, or at the next segment if that one is gone. Borrows `folder`. Segments may be
 * closed while it reads; it ends where the open one ended when it got there. */
AuditReader *audit_reader_new(const char *folder, const AuditPosition *from);
void audit_reader_free(AuditReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditReader, audit_reader_free)

/* As audit_lines_next(), with a LINE_SEGMENT at the start of each segment. */
LineKind audit_reader_next(AuditReader *reader, Reader *ret, GError **error);
/* The number in the name of the segment being read, or 0 for the open one. */
uint64_t audit_reader_segment(const AuditReader *reader);
/* Where reading stops in that segment. */
uint64_t audit_reader_end(const AuditReader *reader);
