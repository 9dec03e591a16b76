/* confined.h - runs a function in a child that can reach one folder and nothing else. */
#pragma once

#include "base/confine.h"
#include "base/fd.h"

typedef struct {
    bool (*run)(void *context, GError **error);
    void *context;
    const char *folder;
    ConfineAccess access;
    int fds[2]; /* all that it keeps besides standard output and error; -1 for none */

    pid_t pid;
    int errors;
} ConfinedJob;

/* Call it while no other thread is at work. */
MUST_USE bool confined_start(ConfinedJob *job, GError **error);
/* Waits for the child, and passes on its error. */
MUST_USE bool confined_finish(ConfinedJob *job, GError **error);
