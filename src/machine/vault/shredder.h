/* shredder.h - a folder whose files are overwritten, read back and removed once they are unused.
 *
 * Moving a file in is quick and survives a crash. A file is in use while any process, QEMU
 * included, has a descriptor that went through shredder_protect(). Any thread may use these. */
#pragma once

#include "base/error.h"

typedef struct Shredder Shredder;

/* It lasts as long as the process. */
Shredder *shredder_open(const char *folder, GError **error);

/* False if the file is being shredded already. */
bool shredder_protect(int fd);

/* Takes a file, or every file beneath a folder, which is then removed. `owner` is any name without
 * a slash, for shredder_has(). What does not exist counts as taken. */
bool shredder_take(Shredder *shredder, const char *path, const char *owner, GError **error);
/* A new file, protected, to read and write; or -1. The caller frees *ret_path. */
int shredder_make_file(Shredder *shredder, const char *owner, char **ret_path, GError **error);

/* Shreds all that is unused. A file that fails stays, for the next run. */
bool shredder_run(Shredder *shredder, GError **error);
bool shredder_has(const Shredder *shredder, const char *owner);
