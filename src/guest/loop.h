/* loop.h - which descriptors may be ready. Edge-triggered: one stays ready until it would block. */
#pragma once

#include "base/fd.h"

bool loop_start(void);
/* `fd` must be non-blocking. Closing it ends the watch. */
bool loop_watch(int fd, uint32_t events);
void loop_wait(Deadline deadline);

bool loop_can_read(int fd);
/* As read() and write(), but each fails with EAGAIN, and no system call, until `fd` is ready. */
ssize_t loop_read(int fd, void *bytes, size_t capacity);
ssize_t loop_write(int fd, Reader bytes);
