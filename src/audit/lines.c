#include "audit/lines.h"

#include <sys/stat.h>
#include <unistd.h>

#include "audit/entry.h"

/* Small enough to stay in the processor's cache between the read and the MAC. */
#define READ_SIZE (128 << 10)

struct AuditLines {
    int fd;
    uint64_t offset, end;
    uint8_t *buffer;
    Reader unread;
};

AuditLines *audit_lines_new(int fd, uint64_t offset, GError **error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_errno_null(error, "reading the audit log");
    AuditLines *lines = g_new(AuditLines, 1);
    *lines = (AuditLines){
        .fd = fd,
        .offset = offset,
        .end = (uint64_t)status.st_size,
        .buffer = g_malloc(AUDIT_MAX_LINE_SIZE),
    };
    lines->unread = reader_of(lines->buffer, 0);
    return lines;
}

void audit_lines_free(AuditLines *lines)
{
    if (!lines)
        return;
    g_free(lines->buffer);
    g_free(lines);
}

static bool refill(AuditLines *lines, GError **error)
{
    size_t kept = lines->unread.left;
    memmove(lines->buffer, lines->unread.at, kept);
    size_t room = MIN(READ_SIZE, AUDIT_MAX_LINE_SIZE - kept);
    ssize_t size = pread(lines->fd, lines->buffer + kept, MIN(room, lines->end - lines->offset),
                         (off_t)lines->offset);
    if (size < 0)
        return fail_errno(error, "reading the audit log");
    if (size == 0) /* The daemon took back a write that failed. */
        lines->end = lines->offset;
    lines->offset += (uint64_t)size;
    lines->unread = reader_of(lines->buffer, kept + (size_t)size);
    return true;
}

LineKind audit_lines_next(AuditLines *lines, Reader *ret, GError **error)
{
    while (!reader_until(&lines->unread, '\n', ret)) {
        bool full = lines->unread.left == AUDIT_MAX_LINE_SIZE;
        if (full || lines->offset >= lines->end) {
            *ret = lines->unread;
            lines->unread.left = 0;
            if (full)
                return LINE_TOO_LONG;
            return ret->left > 0 ? LINE_UNFINISHED : LINE_END;
        }
        if (!refill(lines, error))
            return LINE_ERROR;
    }
    return LINE_WHOLE;
}

uint64_t audit_lines_end(const AuditLines *lines)
{
    return lines->end;
}
