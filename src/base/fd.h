/* fd.h - descriptors: clean-up, whole reads and writes, deadlines, and passing them on.
 *
 * These set errno and need no GLib, so the guest uses them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/reader.h"

/* Closes *fd if it is open, sets it to -1 and keeps errno. */
void fd_close(int *fd);
#define auto_fd __attribute__((cleanup(fd_close))) int

static inline int fd_steal(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

/* Milliseconds on the monotonic clock. */
typedef int64_t Deadline;
#define DEADLINE_NEVER INT64_MAX
Deadline deadline_in(int64_t milliseconds);
/* As poll() takes it: -1 for never, 0 once passed. */
int deadline_left(Deadline deadline);

/* Waits for poll() `events` or a hang-up. Fails with ETIMEDOUT. */
MUST_USE bool fd_wait(int fd, short events, Deadline deadline);
MUST_USE bool fd_set_nonblocking(int fd);
/* Another descriptor of the same file, with its own offset and access mode; or -1. */
int fd_reopen(int fd, int flags);

/* At least one byte, 0 at the end, or -1. */
MUST_USE ssize_t fd_read_some(int fd, void *bytes, size_t size, Deadline deadline);
/* Fails with ENODATA if the input ends early. */
MUST_USE bool fd_read_all(int fd, void *bytes, size_t size, Deadline deadline);
/* The deadline binds sockets and non-blocking descriptors. A socket never raises SIGPIPE. */
MUST_USE bool fd_write_all(int fd, const void *bytes, size_t size, Deadline deadline);

/* One sendmsg() on a Unix socket, with a copy of `passed` unless that is -1. */
MUST_USE ssize_t fd_send(int socket, const void *bytes, size_t size, int passed);
/* One recvmsg(). *ret_passed is a descriptor or -1. A cut message fails with EMSGSIZE. */
MUST_USE ssize_t fd_receive(int socket, void *bytes, size_t capacity, int *ret_passed);
