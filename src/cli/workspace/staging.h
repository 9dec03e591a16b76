/* staging.h - a private folder, in the state folder, for the length of one command. */
#pragma once

#include "base/error.h"

typedef struct {
    char *path;
    int lock;
} Staging;

/* Also clears away what killed commands left. */
Staging *staging_new(GError **error);
void staging_free(Staging *staging);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Staging, staging_free)

/* An empty file with no name, or -1. */
int staging_file(const Staging *staging, GError **error);

/* The state folder, free of links. The caller frees it. */
char *state_folder_resolved(void);
