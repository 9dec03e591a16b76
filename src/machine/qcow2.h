/* qcow2.h - the little that we know of qcow2 ourselves. Only confined QEMU reads past a header. */
#pragma once

#include "base/error.h"

/* Writes an image with no data and no backing name into an empty file. Sets errno. */
MUST_USE bool qcow2_write_empty(int fd, uint64_t virtual_size);
/* Whether a file of this size still is what qcow2_write_empty() wrote. */
bool qcow2_is_empty(uint64_t file_size, uint64_t virtual_size);

/* Whether a hostile header describes a plain image of this size that names no other file. */
bool qcow2_is_self_contained(Reader image, uint64_t virtual_size);
