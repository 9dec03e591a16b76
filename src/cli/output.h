/* output.h - the file that a command's -o names. */
#pragma once

#include "base/error.h"

typedef bool OutputWriter(int fd, void *context, GError **error);

/* A file appears whole or not at all. A device or a pipe is written as it is. */
MUST_USE bool output_to_path(const char *path, OutputWriter *write, void *context, GError **error);
