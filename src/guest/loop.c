#include "guest/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "guest/problem.h"

#define MAX_FDS 8192
#define MAX_EVENTS 64

static int epoll_fd = -1;
/* Kept by number, so that a late event for a closed descriptor costs only one wasted call. */
static uint8_t ready[MAX_FDS];

bool loop_start(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd >= 0 || problem_errno("creating the event loop");
}

bool loop_watch(int fd, uint32_t events)
{
    if (fd >= MAX_FDS)
        return problem("too many commands are running");
    ready[fd] = 0;
    struct epoll_event event = { .events = events | EPOLLET, .data.fd = fd };
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
           problem_errno("watching a descriptor");
}

void loop_wait(Deadline deadline)
{
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(epoll_fd, events, MAX_EVENTS, deadline_left(deadline));
    for (int i = 0; i < count; i++) {
        uint32_t got = events[i].events & (EPOLLHUP | EPOLLERR) ? ~0U : events[i].events;
        ready[events[i].data.fd] |= got & (EPOLLIN | EPOLLOUT);
    }
}

bool loop_can_read(int fd)
{
    return ready[fd] & EPOLLIN;
}

static ssize_t note_result(int fd, uint8_t direction, ssize_t result)
{
    if (result <= 0)
        ready[fd] &= ~direction;
    return result;
}

ssize_t loop_read(int fd, void *bytes, size_t capacity)
{
    errno = EAGAIN;
    return note_result(fd, EPOLLIN, ready[fd] & EPOLLIN ? read(fd, bytes, capacity) : -1);
}

ssize_t loop_write(int fd, Reader bytes)
{
    errno = EAGAIN;
    return note_result(fd, EPOLLOUT, ready[fd] & EPOLLOUT ? write(fd, bytes.at, bytes.left) : -1);
}
