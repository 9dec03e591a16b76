#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

typedef union {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int))];
} PassedFd;

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(fd_steal(fd));
    errno = saved;
}

Deadline deadline_in(int64_t milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    Deadline deadline;
    if (__builtin_add_overflow(now.tv_sec * 1000 + now.tv_nsec / 1000000, milliseconds, &deadline))
        return DEADLINE_NEVER;
    return deadline;
}

int deadline_left(Deadline deadline)
{
    if (deadline == DEADLINE_NEVER)
        return -1;
    int64_t left = deadline - deadline_in(0);
    if (left < 0)
        return 0;
    return left > INT_MAX ? INT_MAX : (int)left;
}

bool fd_wait(int fd, short events, Deadline deadline)
{
    for (;;) {
        struct pollfd watched = { .fd = fd, .events = events };
        int ready = poll(&watched, 1, deadline_left(deadline));
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return false;
        if (deadline_left(deadline) == 0) {
            errno = ETIMEDOUT;
            return false;
        }
    }
}

bool fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

int fd_reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags | O_CLOEXEC);
}

ssize_t fd_read_some(int fd, void *bytes, size_t size, Deadline deadline)
{
    for (bool wait = deadline != DEADLINE_NEVER;; wait = true) {
        if (wait && !fd_wait(fd, POLLIN, deadline))
            return -1;
        ssize_t n = read(fd, bytes, size);
        if (n >= 0 || (errno != EINTR && errno != EAGAIN))
            return n;
    }
}

bool fd_read_all(int fd, void *bytes, size_t size, Deadline deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = fd_read_some(fd, (char *)bytes + done, size - done, deadline);
        if (n == 0)
            errno = ENODATA;
        if (n <= 0)
            return false;
        done += (size_t)n;
    }
    return true;
}

bool fd_write_all(int fd, const void *bytes, size_t size, Deadline deadline)
{
    bool is_socket = true;
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)bytes + done;
        ssize_t n = is_socket ? send(fd, rest, size - done, MSG_NOSIGNAL | MSG_DONTWAIT)
                              : write(fd, rest, size - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno == ENOTSOCK)
            is_socket = false;
        else if (errno != EINTR && (errno != EAGAIN || !fd_wait(fd, POLLOUT, deadline)))
            return false;
    }
    return true;
}

ssize_t fd_send(int socket, const void *bytes, size_t size, int passed)
{
    PassedFd control = { 0 };
    struct iovec part = { (void *)bytes, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (passed >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        control.aligned.cmsg_len = CMSG_LEN(sizeof passed);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &passed, sizeof passed);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t fd_receive(int socket, void *bytes, size_t capacity, int *ret_passed)
{
    PassedFd control = { 0 };
    struct iovec part = { bytes, capacity };
    /* CMSG_SPACE would leave room for a second descriptor, which nobody would close. */
    struct msghdr message = { .msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = control.bytes,
                              .msg_controllen = CMSG_LEN(sizeof(int)) };
    *ret_passed = -1;
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (n < 0)
        return -1;
    if (control.aligned.cmsg_len == CMSG_LEN(sizeof(int)) &&
        control.aligned.cmsg_level == SOL_SOCKET && control.aligned.cmsg_type == SCM_RIGHTS)
        memcpy(ret_passed, control.bytes + CMSG_LEN(0), sizeof *ret_passed);
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        fd_close(ret_passed);
        errno = EMSGSIZE;
        return -1;
    }
    return n;
}
