/* pager.h - sends standard output through $PAGER, if it is a terminal. */
#pragma once

#include <sys/types.h>

typedef struct {
    pid_t pid; /* 0 if there is no pager */
    int terminal;
} Pager;

Pager pager_start(void);
/* Gives standard output back, and waits for the person to leave the pager. */
void pager_finish(const Pager *pager);
