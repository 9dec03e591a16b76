/* pipe.h - a command in a sandbox, reached through a stream route of the API. */
#pragma once

#include "base/fd.h"
#include "channel/client_frame.h"
#include "http/client.h"

/* How long to wait for something, and who may call the wait off. */
typedef struct {
    Deadline deadline;
    int cancel_fd; /* the wait ends when this is readable or closed; or -1 */
} McpPatience;

/* Waits for `events` on `fd`. Fails with "call.cancelled" or "call.timeout". */
MUST_USE bool mcp_wait(const McpPatience *patience, int fd, short events, GError **error);

typedef struct McpPipe McpPipe;

/* `route` follows the sandbox's path, such as "/exec". */
McpPipe *mcp_pipe_open(const ApiClient *api, const char *sandbox, const char *route,
                       const json_t *args, GError **error);
/* Hangs up on the command if it still runs. */
void mcp_pipe_free(McpPipe *pipe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McpPipe, mcp_pipe_free)

/* All of the command's input, to be sent while its output is read. */
void mcp_pipe_set_input(McpPipe *pipe, Reader input);
/* Or more input, now. One thread may do this while another reads. */
MUST_USE bool mcp_pipe_write(McpPipe *pipe, Reader input, Deadline deadline);
/* Ends a read in another thread, and hangs up. */
void mcp_pipe_shut(McpPipe *pipe);

/* The next frame of standard output or error, or the exit frame. It lasts until the next call. */
MUST_USE bool mcp_pipe_next(McpPipe *pipe, const McpPatience *patience, ClientFrame *ret,
                            GError **error);
/* The exit frame, once it has come. */
const json_t *mcp_pipe_exit(const McpPipe *pipe);
/* How it ended, with the last of its standard error. The caller frees it. */
char *mcp_pipe_last_words(const McpPipe *pipe);
