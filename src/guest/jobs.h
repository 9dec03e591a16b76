/* jobs.h - running commands, and the flow of their input and output. */
#pragma once

#include "base/fd.h"
#include "channel/wire/request.h"

/* Each adds what it has for the host to `out`. */

void jobs_start(ByteQueue *out, uint32_t stream, const WireRequest *request);
/* A frame for a stream that has ended is dropped. */
void jobs_accept(ByteQueue *out, const WireFrame *frame);
/* Moves what can be moved now. Returns when it has more to do, if no event comes first. */
Deadline jobs_advance(ByteQueue *out);

void jobs_note_exit(pid_t pid, int wait_status);
/* The host's streams are gone. Commands carry on into the log, and tools are killed. */
void jobs_cut(void);
/* A new host has a new window for the log. */
void jobs_reset_log(void);
/* Hangs up every terminal, since an interactive shell ignores SIGTERM. */
void jobs_hang_up_terminals(void);
