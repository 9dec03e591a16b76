/* output_file.h - a folder's output log: plain bytes, in a current file and one older one. */
#pragma once

#include "base/error.h"

#define OUTPUT_FILE_MAX_SIZE ((off_t)4 * 1024 * 1024)

/* Bytes that cannot be written are lost, since a full disk must not stop the command. */
void output_append(const char *folder, const void *bytes, size_t size);

typedef struct OutputCursor OutputCursor;

/* Starts `tail` lines before the end, or at the start if that is negative. */
OutputCursor *output_cursor_new(const char *folder, int64_t tail, GError **error);
void output_cursor_free(OutputCursor *cursor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputCursor, output_cursor_free)

/* Returns 0 once it has caught up. Then output_cursor_fd() is readable when there may be more. */
MUST_USE ssize_t output_cursor_read(OutputCursor *cursor, void *bytes, size_t capacity,
                                    GError **error);
int output_cursor_fd(const OutputCursor *cursor);
