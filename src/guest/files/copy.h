/* copy.h - the guest's half of `kosa8 cp`. Each returns an exit status. */
#pragma once

#include <stdbool.h>

/* A tree stream of `path` on standard output. */
int copy_out(const char *path, bool follow_link);
/* Unpacks standard input at `path`, or as `name` in it if it is a folder. */
int copy_in(const char *path, const char *name);

/* Says on standard error what errno means for `path`, beneath `top`. Returns an exit status. */
int files_complain(const char *top, const char *path);
