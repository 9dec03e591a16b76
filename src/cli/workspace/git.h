/* git.h - runs the host's git, with no hook, monitor, prompt or network. */
#pragma once

#include "base/confine.h"

#define GIT_DEADLINE_MS (10 * 60 * 1000)
#define GIT_MAX_OUTPUT ((size_t)256 << 20)

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

typedef struct {
    const char *folder;
    const char *const *variables; /* NAME=VALUE, on top of ours */
    Confinement *confinement;     /* with one, our variables and settings are withheld */
    const GString *input;
    int input_fd, output_fd; /* used if above 0, in place of `input` and the result */
} GitCall;

/* Standard output. Fails with "git.failed", quoting standard error. */
GString *git_run(const GitCall *call, const char *const *words, GError **error);
/* The same, for a call whose output does not matter. */
MUST_USE bool git_do(const GitCall *call, const char *const *words, GError **error);

/* Lets git compute and use files; the caller says which. */
Confinement *git_confinement(GError **error);

/* Cuts `text`, in place, into the pieces that each end with `end`. Start with *cursor at 0. */
char *git_next(GString *text, size_t *cursor, char end);
