/* stopped_clock.h - time passes only when a test says so, and it can wait for a thread to rest. */
#pragma once

#include <glib.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REST_FOR_EVER INT64_MAX

static struct {
    _Atomic int64_t now_ms;
    const char *_Atomic asked; /* the name of the thread that rest_of() waits for */
    _Atomic int busy_ms;       /* a wait of just this length is for a child, and so is no rest */
    _Atomic int64_t rest_ms;
} stopped_clock;

int clock_gettime(clockid_t which, struct timespec *ret)
{
    if (which != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, which, ret);
    int64_t now = stopped_clock.now_ms;
    *ret = (struct timespec){ now / 1000, now % 1000 * 1000000 };
    return 0;
}

int poll(struct pollfd *watched, nfds_t count, int timeout)
{
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    int64_t end = timeout < 0 ? REST_FOR_EVER : stopped_clock.now_ms + timeout;
    for (;;) {
        /* Read first, so that the answer takes in all that the test did before it asked. */
        bool is_asked = g_strcmp0(stopped_clock.asked, thread) == 0;
        int ready = ppoll(watched, count, &(struct timespec){ 0, 200000 }, NULL);
        if (ready != 0 || stopped_clock.now_ms >= end)
            return ready;
        if (is_asked && timeout != stopped_clock.busy_ms) {
            stopped_clock.rest_ms = timeout < 0 ? REST_FOR_EVER : end - stopped_clock.now_ms;
            stopped_clock.asked = NULL;
        }
    }
}

/* Waits until that thread has nothing to do, and returns for how long it will rest. */
static inline int64_t rest_of(const char *thread)
{
    stopped_clock.asked = thread;
    while (stopped_clock.asked)
        g_usleep(100);
    return stopped_clock.rest_ms;
}

/* Checks how long the thread rests, lets that time pass, and waits until it rests again. */
#define pass_rest(thread, milliseconds)                                                            \
    do {                                                                                           \
        g_assert_cmpint(rest_of(thread), ==, milliseconds);                                        \
        stopped_clock.now_ms += (milliseconds);                                                    \
        rest_of(thread);                                                                           \
    } while (0)
