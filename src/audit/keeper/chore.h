/* chore.h - a thread that works until it is told to stop. */
#pragma once

#include "base/error.h"
#include "base/fd.h"

typedef struct Chore Chore;
typedef void ChoreWork(Chore *chore, void *data);

Chore *chore_start(const char *name, ChoreWork *work, void *data, GError **error);
void chore_stop(Chore *chore);
/* Stops it, and waits for it. */
void chore_free(Chore *chore);

/* Waits until `fd`, unless that is -1, can be read, or until the deadline. False once stopped. */
bool chore_wait(Chore *chore, int fd, Deadline deadline);
