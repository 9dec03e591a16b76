/* scan.h - finds what differs between the workspace and the index. */
#pragma once

#include "guest/files/index.h"

typedef struct {
    Index *index;
    TreeOut *out; /* gets each change; without it, the scan stops at the first */
    bool changed;
    TreePath path;
} Scan;

/* False after a failure, which `path` and errno explain, and after an early stop. */
MUST_USE bool scan_workspace(Scan *scan, int root);

/* The mark of a file or link as it is now, or 0 if it cannot be read. */
uint64_t scan_mark(int parent, const char *name, const struct stat *info);
