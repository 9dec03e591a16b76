/* archive_format.h - the start of an exported snapshot, and what of a snapshot may travel. */
#pragma once

#include "sandbox/core/snapshot.h"

/* The magic, the version, the description's length and its SHA-256. */
#define ARCHIVE_PREAMBLE_SIZE 48
#define ARCHIVE_DESCRIPTION_MAX ((size_t)1 << 20)

/* The preamble and the description, which leaves out all that is this host's own business. */
GBytes *archive_header_of(const Snapshot *snapshot);

/* These read hostile bytes. The first gives the length of the description that follows. */
MUST_USE bool archive_read_preamble(Reader preamble, size_t *ret_length, GError **error);
/* `header` is both parts. The result grants nothing: no egress, secret or host folder. */
Snapshot *archive_read_header(LayerStore *store, Reader header, GError **error);

bool archive_fail(GError **error, const char *problem);
