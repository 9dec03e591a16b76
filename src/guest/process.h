/* process.h - starts a command or a tool in the workload's cgroup, as the leader of a session. */
#pragma once

#include <sys/types.h>

#include "channel/wire/request.h"

typedef struct {
    pid_t pid;
    /* Non-blocking, or -1. With a terminal, the input and the first output are its master. */
    int input, outputs[2];
} Process;

/* Returns 0, or else the status to end the stream with, having set the problem text. */
int process_start(const WireRequest *request, Process *ret);
void process_close(Process *process);

/* To its process group; SIGKILL goes to its whole session. */
void process_signal(const Process *process, int number);
void process_resize(const Process *process, uint16_t rows, uint16_t columns);
