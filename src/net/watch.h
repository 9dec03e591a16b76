/* watch.h - what one turn of the loop waits for. */
#pragma once

#include <poll.h>

#include "base/fd.h"
#include "egress/link.h"

/* Every flow, the far ends of DNS connections, the ports of networks, and our own few. */
#define NET_MAX_FDS (LINK_MAX_FLOWS + 80)

typedef struct {
    struct pollfd fds[NET_MAX_FDS];
    size_t count;
    Deadline deadline;
} Watch;

/* Returns the index in `fds`, or -1 if there is no room. */
static inline int watch_fd(Watch *watch, int fd, short events)
{
    if (watch->count == NET_MAX_FDS)
        return -1;
    watch->fds[watch->count] = (struct pollfd){ .fd = fd, .events = events };
    return (int)watch->count++;
}

static inline short watch_events(const Watch *watch, int index)
{
    if (index < 0)
        return 0;
    return watch->fds[index].revents;
}

static inline void watch_until(Watch *watch, Deadline deadline)
{
    watch->deadline = MIN(watch->deadline, deadline);
}
