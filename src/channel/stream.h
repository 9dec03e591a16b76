/* stream.h - one command or built-in tool in the guest, seen from the host.
 *
 * One thread may read a stream while another writes to it. A wait that passes its deadline fails
 * with "guest.timeout"; a rewind, a stop or the machine's death gives "sandbox.interrupted". */
#pragma once

#include "channel/channel.h"

typedef struct ChannelStream ChannelStream;

typedef struct {
    const char *const *argv;
    const char *const *environment; /* K=V, over the guest's defaults; may be NULL */
    const char *user;               /* USER or UID[:GID]; NULL for the default user */
    const char *workdir;            /* NULL for the default; a relative one starts there */
    bool in_workspace;              /* the default is /workspace, not the user's home */
    bool tool;                      /* argv[0] names a built-in tool */
    bool input;                     /* otherwise standard input is /dev/null */
    bool tty;
    uint16_t rows, columns;
    bool main, kept;    /* see WIRE_RUN_MAIN and WIRE_RUN_KEPT */
    bool detach;        /* the stream ends once it has started; output goes to the log */
    int64_t timeout_ms; /* for a detached command, which the guest must time; 0 for none */
} ChannelCommand;

typedef struct {
    int status; /* 128+N after signal N; 125, 126 or 127 if it never started */
    int signal;
    char message[512]; /* why it never started, or a tool's standard error; not escaped */
} ChannelExit;

/* Neither waits for the guest, though both wait out a checkpoint. */
ChannelStream *channel_start(Channel *channel, const ChannelCommand *command, GError **error);
/* A stream to the guest's own TCP port. If nothing listens, it ends at once with status 1. */
ChannelStream *channel_connect(Channel *channel, uint16_t port, GError **error);
/* Hangs up on the command if it still runs. */
void channel_stream_free(ChannelStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChannelStream, channel_stream_free)

/* At least one byte of standard output, 0 at its end, or -1. */
MUST_USE ssize_t channel_stream_read(ChannelStream *stream, void *bytes, size_t capacity,
                                     Deadline deadline, GError **error);
/* Once the command has ended, input is dropped as it would be had the command ignored it. */
MUST_USE bool channel_stream_write(ChannelStream *stream, const void *bytes, size_t size,
                                   Deadline deadline, GError **error);
void channel_stream_close_input(ChannelStream *stream);
/* Waits for the end, dropping any standard output that is left. */
MUST_USE bool channel_stream_finish(ChannelStream *stream, Deadline deadline, ChannelExit *ret,
                                    GError **error);

/* Carries bytes and half-closes both ways between the stream and a connected socket, until the
 * stream ends or the socket fails. shutdown(socket, SHUT_RDWR) in another thread ends it too. */
void channel_stream_splice(ChannelStream *stream, int socket);

/* The rest never waits, for callers with a poll() loop of their own. */

typedef enum {
    CHANNEL_NOTHING, /* wait for channel_stream_fd() */
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_STDOUT_END, /* a tool closed it; reported once */
    CHANNEL_END,        /* channel_stream_finish() will not wait */
} ChannelEvent;

/* Becomes readable after any change. Call channel_stream_rearm(), then take and offer. */
int channel_stream_fd(const ChannelStream *stream);
void channel_stream_rearm(ChannelStream *stream);
ChannelEvent channel_stream_take(ChannelStream *stream, void *bytes, size_t capacity,
                                 size_t *ret_size);
/* Returns how many bytes there was room for. */
size_t channel_stream_offer(ChannelStream *stream, const void *bytes, size_t size);
/* Whether the command is over, though output may be left to take. */
bool channel_stream_is_over(ChannelStream *stream);

/* These overtake input that is waiting. SIGKILL reaches the command's whole session. */
void channel_stream_signal(ChannelStream *stream, int number);
void channel_stream_resize(ChannelStream *stream, uint16_t rows, uint16_t columns);
