/* beneath.h - the host's files, reached only beneath a root and through no link. These set errno.
 */
#pragma once

#include "channel/wire/tree_disk.h"
#include "cli/workspace/baseline.h"

typedef struct {
    char *path; /* absolute and free of links */
    int fd;
    struct stat state; /* the state folder, which is never entered */
    char *state_path;  /* where that lies beneath the root, or NULL */
} Root;

/* Refuses a folder that is no place for a workspace, such as the home folder. */
Root *root_open(const char *folder, GError **error);
void root_free(Root *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Root, root_free)

/* An absolute path as one from the root, or NULL if it lies outside. Not a copy. */
const char *root_relative(const Root *root, const char *absolute);
/* A path that a person typed: from the root, or absolute. The caller frees the result. */
char *root_parse_path(const Root *root, const char *typed, GError **error);

/* The folder that holds `path`, or -1. A link or file on the way is ELOOP or ENOTDIR, and the state
 * folder is EPERM. *ret_name is the last part of `path`. */
int root_open_parent(const Root *root, const char *path, bool create, const char **ret_name);

/* What is at `path` now; gone, if it cannot be reached without a link. */
MUST_USE bool root_look(const Root *root, const char *path, Version *ret);
/* The content of a file, or the target of a link. NULL if it is past `max_size`. */
GBytes *root_read(const Root *root, const char *path, size_t max_size);
