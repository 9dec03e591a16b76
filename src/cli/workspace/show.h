/* show.h - prints a judged set of changes. Nothing from the guest reaches the terminal raw. */
#pragma once

#include "cli/workspace/changes.h"

/* A larger file is described, like a binary one, by its size and digest. */
#define SHOW_MAX_TEXT ((size_t)8 << 20)

typedef struct {
    const ChangeSet *set;
    const char *sandbox;
    bool stat, json;
    bool paged; /* at a terminal */
} Showing;

/* On standard output, from a confined child. */
MUST_USE bool show_changes(const Showing *showing, GError **error);
/* On standard error: what will not be applied, why, and what to type. */
void show_notices(const Showing *showing);
