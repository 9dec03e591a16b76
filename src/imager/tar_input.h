/* tar_input.h - reads a tar archive that may be compressed, and bounds what it unpacks to. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

typedef struct TarInput TarInput;

/* Reads `fd` from its start. Each byte that it decompresses is taken from *budget. */
TarInput *tar_input_open(int fd, uint64_t *budget, GError **error);
void tar_input_free(TarInput *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TarInput, tar_input_free)

/* *ret is NULL at the end. It has a path, and lasts until the next call. */
MUST_USE bool tar_input_next(TarInput *input, struct archive_entry **ret, GError **error);
/* Of that entry: at least one byte, 0 at its end, or -1. */
MUST_USE ssize_t tar_input_read(TarInput *input, void *bytes, size_t capacity, GError **error);
/* Reads what is left, and returns "sha256:..." of the whole archive once decompressed. */
char *tar_input_finish(TarInput *input, GError **error);
