/* archive.h - tar archives on a tool's standard streams. A failure sets the problem text. */
#pragma once

#include <sys/stat.h>

#include "channel/wire/tar.h"
#include "guest/account.h"

/* An entry without content. */
bool archive_put_header(const TarEntry *entry);
/* One file, folder or link under `name`. A second name of a file becomes a hard link. */
bool archive_put_file(const char *path, const struct stat *info, const char *name);
/* All beneath `path` too. With "" as the name, only that. */
bool archive_put_tree(const char *path, const char *name, bool one_file_system);
bool archive_end(void);

/* Into the current folder. `owner`, unless NULL, gets everything. With `same_kind` a folder may
 * not replace a file; a file never replaces a folder. */
bool archive_unpack(const Account *owner, bool same_kind);
