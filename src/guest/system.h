/* system.h - small files, folders and mounts. A failure sets the problem text. */
#pragma once

#include <sys/types.h>

#include "channel/wire/queue.h"

/* Adds a regular file of at most 1 MiB to `ret`. */
bool system_read(const char *path, ByteQueue *ret);
bool system_read_fd(int fd, ByteQueue *ret);
/* Replaces the contents of a file that exists. */
bool system_write(const char *path, const char *text);
bool system_rewrite(int fd, Reader bytes);
/* Adds formatted text, without its NUL. */
void system_print(ByteQueue *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One that exists is left as it is. */
bool system_make_folder(const char *path, mode_t mode);
/* Leaves `path` as it found it. */
void system_make_parents(char *path);
/* Makes the folder `target` first. */
bool system_mount(const char *source, const char *target, const char *type, unsigned long flags,
                  const char *options);
