#include "audit/segments.h"

#include <inttypes.h>

#include "audit/folder.h"
#include "base/fd.h"
#include "base/file.h"

struct AuditReader {
    const char *folder;
    AuditPosition from;
    GArray *closed;
    uint64_t wanted; /* the least number that the next closed segment may have */
    uint64_t segment;
    bool in_last;
    int fd;
    AuditLines *lines;
};

char *audit_segment_name(uint64_t first)
{
    return g_strdup_printf("audit-%020" PRIu64 ".jsonl", first);
}

bool audit_segment_is_closed(const char *folder, uint64_t first)
{
    g_autofree char *name = audit_segment_name(first);
    return audit_folder_has(folder, name);
}

static GArray *list_up_to(const char *folder, uint64_t limit)
{
    GArray *firsts = g_array_new(false, false, sizeof(uint64_t));
    g_auto(GStrv) names = folder_list(folder);
    for (char **name = names; *name; name++) {
        if (!g_str_has_prefix(*name, "audit-"))
            continue;
        uint64_t first = g_ascii_strtoull(*name + strlen("audit-"), NULL, 10);
        g_autofree char *expected = audit_segment_name(first);
        if (first > 0 && first <= limit && g_str_equal(*name, expected))
            g_array_append_val(firsts, first);
    }
    return firsts;
}

/* Of two segments that are closed during a listing, it may show only the later. The second listing
 * begins after both. */
GArray *audit_segments_list(const char *folder)
{
    g_autoptr(GArray) seen = list_up_to(folder, INT64_MAX);
    if (seen->len == 0)
        return g_steal_pointer(&seen);
    return list_up_to(folder, g_array_index(seen, uint64_t, seen->len - 1));
}

AuditReader *audit_reader_new(const char *folder, const AuditPosition *from)
{
    AuditReader *reader = g_new(AuditReader, 1);
    *reader = (AuditReader){ .folder = folder,
                             .from = *from,
                             .closed = g_array_new(false, false, sizeof(uint64_t)),
                             .wanted = from->first,
                             .fd = -1 };
    return reader;
}

void audit_reader_free(AuditReader *reader)
{
    if (!reader)
        return;
    audit_lines_free(reader->lines);
    fd_close(&reader->fd);
    g_array_unref(reader->closed);
    g_free(reader);
}

static uint64_t next_closed(const AuditReader *reader)
{
    for (unsigned i = 0; i < reader->closed->len; i++)
        if (g_array_index(reader->closed, uint64_t, i) >= reader->wanted)
            return g_array_index(reader->closed, uint64_t, i);
    return 0;
}

/* The folder is listed after the open segment is opened: if that one was closed just before, it is
 * then in the list. It is missing for a moment while it is closed, and the tip says if it may be.
 */
static bool open_next(AuditReader *reader, GError **error)
{
    g_autoptr(GError) failure = NULL;
    reader->segment = next_closed(reader);
    if (reader->segment == 0) {
        reader->fd = audit_folder_open(reader->folder, "log", AUDIT_LOG_FILE, &failure);
        g_array_unref(reader->closed);
        reader->closed = audit_segments_list(reader->folder);
        reader->segment = next_closed(reader);
    }
    if (reader->segment == 0) {
        reader->in_last = true;
        if (reader->fd >= 0 || (reader->closed->len > 0 && error_is(failure, "audit.damaged")))
            return true;
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_autofree char *name = audit_segment_name(reader->segment);
    fd_close(&reader->fd);
    reader->fd = audit_folder_open(reader->folder, "segment", name, error);
    reader->wanted = reader->segment + 1;
    return reader->fd >= 0;
}

LineKind audit_reader_next(AuditReader *reader, Reader *ret, GError **error)
{
    for (;;) {
        LineKind kind = reader->lines ? audit_lines_next(reader->lines, ret, error) : LINE_END;
        if (kind != LINE_END || reader->in_last)
            return kind;

        g_clear_pointer(&reader->lines, audit_lines_free);
        fd_close(&reader->fd);
        if (!open_next(reader, error))
            return LINE_ERROR;
        if (reader->fd < 0)
            return LINE_END;
        bool is_start = reader->in_last || reader->segment == reader->from.first;
        uint64_t offset = is_start ? reader->from.offset : 0;
        reader->from.offset = 0;
        reader->lines = audit_lines_new(reader->fd, offset, error);
        if (!reader->lines)
            return LINE_ERROR;
        if (offset == 0)
            return LINE_SEGMENT;
    }
}

uint64_t audit_reader_segment(const AuditReader *reader)
{
    return reader->segment;
}

uint64_t audit_reader_end(const AuditReader *reader)
{
    return audit_lines_end(reader->lines);
}
