/* tree_mark.h - a quick checksum that names one version of a file or link.
 *
 * It tells an honest guest what has changed, and can be forged: the host trusts only SHA-256. */
#pragma once

#include "channel/wire/tree.h"

/* Starts zeroed. */
typedef struct {
    uint64_t sum, size, partial_word;
} TreeMark;

/* Suits a TreeTap; the context is a TreeMark. */
void tree_mark_add(void *context, const void *bytes, size_t size);
/* Never 0. Leaves the mark zeroed again. A link's mode does not count, nor do the write bits for
 * group and others, which follow each side's umask. */
uint64_t tree_mark_finish(TreeMark *mark, TreeKind kind, unsigned mode);
/* Differs after any write, rename or chmod. Never 0. */
uint64_t tree_stamp(const struct stat *info);
