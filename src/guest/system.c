#include "guest/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/problem.h"

#define MAX_FILE_SIZE ((size_t)1024 * 1024)

bool system_read_fd(int fd, ByteQueue *ret)
{
    uint8_t buffer[4096];
    for (size_t offset = 0; offset <= MAX_FILE_SIZE; offset += sizeof buffer) {
        ssize_t size = pread(fd, buffer, sizeof buffer, (off_t)offset);
        if (size < 0)
            return problem_errno("reading a system file");
        byte_queue_add(ret, buffer, (size_t)size);
        if ((size_t)size < sizeof buffer)
            return true;
    }
    return problem("a system file is larger than %zu bytes", MAX_FILE_SIZE);
}

bool system_read(const char *path, ByteQueue *ret)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? problem_errno("opening %s", path) : system_read_fd(fd, ret);
}

bool system_write(const char *path, const char *text)
{
    auto_fd fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return (fd >= 0 && fd_write_all(fd, text, strlen(text), DEADLINE_NEVER)) ||
           problem_errno("writing %s", path);
}

bool system_rewrite(int fd, Reader bytes)
{
    return (pwrite(fd, bytes.at, bytes.left, 0) == (ssize_t)bytes.left &&
            ftruncate(fd, (off_t)bytes.left) == 0) ||
           problem_errno("writing a system file");
}

void system_print(ByteQueue *text, const char *format, ...)
{
    char *printed;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    byte_queue_add(text, printed, (size_t)length);
    free(printed);
}

bool system_make_folder(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 ? chmod(path, mode) == 0 : errno == EEXIST)
        return true;
    return problem_errno("making %s", path);
}

bool system_mount(const char *source, const char *target, const char *type, unsigned long flags,
                  const char *options)
{
    return system_make_folder(target, 0755) && (mount(source, target, type, flags, options) == 0 ||
                                                problem_errno("mounting %s on %s", source, target));
}

void system_make_parents(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}
