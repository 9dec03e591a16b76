/* folders.h - whole folders on the data disk, outside the sandbox's root. */
#pragma once

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char text[PATH_MAX];
} Path;

/* A path that would be too long is empty, and so names nothing. */
Path path_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool folder_is_empty(const char *path);
/* With all that it holds. What is missing counts as removed. */
void folder_remove(const char *path);
/* Makes the folder and its parents, and unpacks a tar archive that can reach nothing outside it. */
bool folder_unpack(const char *path, int input);
/* Puts one in the place of another at one stroke. */
bool folder_replace(const char *from, const char *to);
/* Waits for a child, which has printed its own problem if it fails. */
bool folder_await(int pid);
/* Ends such a child. */
__attribute__((noreturn)) void folder_exit(bool succeeded);
