#include "audit/segments.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>

#include "audit/folder.h"
#include "base/fd.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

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

/* 0 unless it names a closed segment. */
static uint64_t first_of(const char *name)
{
    if (!g_str_has_prefix(name, "audit-"))
        return 0;
    uint64_t first = g_ascii_strtoull(name + strlen("audit-"), NULL, 10);
    g_autofree char *expected = audit_segment_name(first);
    return g_str_equal(name, expected) ? first : 0;
}

static int compare_firsts(const void *a, const void *b)
{
    uint64_t one = *(const uint64_t *)a, other = *(const uint64_t *)b;
    return (one > other) - (one < other);
}

/* Not by folder_list(), which hides a failure: a reader would pass over the segments it missed. */
static GArray *list_up_to(const char *folder, uint64_t limit, GError **error)
{
    g_autoptr(GArray) firsts = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(DIR) listing = opendir(folder);
    while (listing) {
        errno = 0;
        const struct dirent *file = readdir(listing);
        if (!file)
            break;
        uint64_t first = first_of(file->d_name);
        if (first > 0 && first <= limit)
            g_array_append_val(firsts, first);
    }
    if (errno != 0 && errno != ENOENT)
        return fail_errno_null(error, "listing %s", folder);
    g_array_sort(firsts, compare_firsts);
    return g_steal_pointer(&firsts);
}

/* Of two segments that are closed during a listing, it may show only the later. The second listing
 * begins after both. */
GArray *audit_segments_list(const char *folder, GError **error)
{
    g_autoptr(GArray) seen = list_up_to(folder, INT64_MAX, error);
    if (!seen || seen->len == 0)
        return g_steal_pointer(&seen);
    return list_up_to(folder, g_array_index(seen, uint64_t, seen->len - 1), error);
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
        GArray *closed = audit_segments_list(reader->folder, error);
        if (!closed)
            return false;
        g_array_unref(reader->closed);
        reader->closed = closed;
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
