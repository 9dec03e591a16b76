#include "sandbox/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lock.h"

enum {
    OLDER,
    CURRENT,
};
static const char *const file_names[] = { "output.log.1", "output.log" };

struct OutputCursor {
    char *folder;
    int fds[2]; /* each at the place to read next; -1 if there is nothing to read */
    int event_fd;
};

/* A rotation is one step for writers and readers alike. */
static GMutex lock;
static GSList *cursors;

static int open_file(const char *folder, int which, int flags)
{
    g_autofree char *path = g_build_filename(folder, file_names[which], NULL);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static int open_with_room(const char *folder, size_t size)
{
    const int flags = O_WRONLY | O_APPEND | O_CREAT;
    auto_fd fd = open_file(folder, CURRENT, flags);
    if (fd < 0 || lseek(fd, 0, SEEK_END) + (off_t)size <= OUTPUT_FILE_MAX_SIZE)
        return fd_steal(&fd);
    g_autofree char *current = g_build_filename(folder, file_names[CURRENT], NULL);
    g_autofree char *older = g_build_filename(folder, file_names[OLDER], NULL);
    return rename(current, older) == 0 ? open_file(folder, CURRENT, flags) : -1;
}

void output_append(const char *folder, const void *bytes, size_t size)
{
    LOCK_SCOPE(&lock);
    auto_fd fd = open_with_room(folder, size);
    if (fd < 0 || !fd_write_all(fd, bytes, size, DEADLINE_NEVER))
        return;
    for (GSList *link = cursors; link; link = link->next) {
        const OutputCursor *cursor = link->data;
        if (g_str_equal(cursor->folder, folder))
            eventfd_write(cursor->event_fd, 1);
    }
}

static bool is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_ino == second.st_ino;
}

/* Moves on from a current file that has been read to its end, if it has since been rotated. */
static bool catch_up(OutputCursor *cursor, GError **error)
{
    auto_fd current = open_file(cursor->folder, CURRENT, O_RDONLY);
    if (current < 0)
        return errno == ENOENT || fail_errno(error, "opening the sandbox's log");
    if (is_same_file(current, cursor->fds[CURRENT]))
        return true;

    auto_fd older = open_file(cursor->folder, OLDER, O_RDONLY);
    fd_close(&cursor->fds[OLDER]);
    if (!is_same_file(older, cursor->fds[CURRENT]))
        cursor->fds[OLDER] = fd_steal(&older);
    fd_close(&cursor->fds[CURRENT]);
    cursor->fds[CURRENT] = fd_steal(&current);
    return true;
}

/* Seeks back from the end, counting down *lines at each newline but the log's last byte. */
static bool seek_lines_back(int fd, int64_t *lines, bool *at_last_byte)
{
    char block[16384];
    for (off_t end = lseek(fd, 0, SEEK_END); end > 0;) {
        off_t start = MAX(end - (off_t)sizeof block, 0);
        ssize_t size = pread(fd, block, (size_t)(end - start), start);
        for (; size > 0; size--, *at_last_byte = false)
            if (block[size - 1] == '\n' && !*at_last_byte && --*lines == 0)
                return lseek(fd, start + size, SEEK_SET) >= 0;
        end = start;
    }
    lseek(fd, 0, SEEK_SET);
    return false;
}

static void seek_tail(OutputCursor *cursor, int64_t lines)
{
    bool at_last_byte = true;
    if (lines == 0)
        lseek(cursor->fds[CURRENT], 0, SEEK_END);
    if (lines == 0 || seek_lines_back(cursor->fds[CURRENT], &lines, &at_last_byte))
        fd_close(&cursor->fds[OLDER]);
    else
        seek_lines_back(cursor->fds[OLDER], &lines, &at_last_byte);
}

static bool enrol(OutputCursor *cursor, GError **error)
{
    LOCK_SCOPE(&lock);
    cursors = g_slist_prepend(cursors, cursor);
    return catch_up(cursor, error);
}

OutputCursor *output_cursor_new(const char *folder, int64_t tail, GError **error)
{
    g_autoptr(OutputCursor) cursor = g_new(OutputCursor, 1);
    *cursor =
        (OutputCursor){ g_strdup(folder), { -1, -1 }, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
    if (cursor->event_fd < 0)
        return fail_errno_null(error, "following the sandbox's log");
    if (!enrol(cursor, error))
        return NULL;
    if (tail >= 0 && cursor->fds[CURRENT] >= 0)
        seek_tail(cursor, tail);
    return g_steal_pointer(&cursor);
}

void output_cursor_free(OutputCursor *cursor)
{
    if (!cursor)
        return;
    LOCK_SCOPE(&lock);
    cursors = g_slist_remove(cursors, cursor);
    fd_close(&cursor->fds[OLDER]);
    fd_close(&cursor->fds[CURRENT]);
    fd_close(&cursor->event_fd);
    g_free(cursor->folder);
    g_free(cursor);
}

static ssize_t read_next(const OutputCursor *cursor, void *bytes, size_t capacity)
{
    ssize_t size = 0;
    for (int which = OLDER; which <= CURRENT && size == 0; which++)
        if (cursor->fds[which] >= 0)
            size = read(cursor->fds[which], bytes, capacity);
    return size;
}

ssize_t output_cursor_read(OutputCursor *cursor, void *bytes, size_t capacity, GError **error)
{
    LOCK_SCOPE(&lock);
    eventfd_t count;
    eventfd_read(cursor->event_fd, &count);
    ssize_t size = read_next(cursor, bytes, capacity);
    if (size == 0) {
        if (!catch_up(cursor, error))
            return -1;
        size = read_next(cursor, bytes, capacity);
    }
    if (size < 0)
        fail_errno(error, "reading the sandbox's log");
    return size;
}

int output_cursor_fd(const OutputCursor *cursor)
{
    return cursor->event_fd;
}
