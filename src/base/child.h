/* child.h - child processes that die with us, whichever thread started them. */
#pragma once

#include "base/confine.h"
#include "base/fd.h"

#define CHILD_MAX_FDS 256

typedef struct Child Child;

typedef struct {
    const char *const *argv;        /* argv[0] is a path */
    const char *const *environment; /* NULL for none; KOSA8_OFFLINE is always handed on */
    const int *fds;                 /* fds[i] becomes descriptor i; -1 is /dev/null */
    size_t fd_count;                /* no other descriptor is inherited */
    Confinement *confinement;       /* optional; entered before exec */
    bool small_pages;               /* no transparent huge pages, which bloat an idle process */
} ChildOptions;

Child *child_start(const ChildOptions *options, GError **error);
/* Kills the child if it still runs, and reaps it. */
void child_free(Child *child);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Child, child_free)

pid_t child_pid(const Child *child);
/* Readable once the child has ended. */
int child_exit_fd(const Child *child);
void child_kill(const Child *child);
/* The exit status, 128+N after signal N, or -1 if the child outlives the deadline. */
int child_wait(const Child *child, Deadline deadline);

/* A descriptor that keeps the first 64 KiB written to it, or -1; and that text so far. */
int child_capture_new(void);
char *child_capture_text(int capture);

/* Runs a program to its end. A failure quotes the start of its standard error. Descriptors 1 and 2
 * are ours to set; *ret_output, if wanted, is the start of standard output. */
MUST_USE bool child_run(const ChildOptions *options, Deadline deadline, char **ret_output,
                        GError **error);
