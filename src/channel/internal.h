/* internal.h - what the files of the host's end share. The channel's lock guards all of it. */
#pragma once

#include "base/lock.h"
#include "channel/stream.h"
#include "channel/wire/request.h"

/* Above this many unsent bytes, writers wait. */
#define CHANNEL_BACKLOG_HIGH ((size_t)256 * 1024)
/* Above this, new streams and signals are refused; above twice this, the channel ends. */
#define CHANNEL_BACKLOG_LIMIT ((size_t)4 * 1024 * 1024)

struct Channel {
    gatomicrefcount references;
    int fd, wake_fd;
    unsigned version;
    GMutex join_lock;
    GThread *thread;
    WireReceiver receiver; /* the thread's alone */

    GMutex lock;
    GCond thawed;
    char *end_reason;
    bool frozen, stopping;
    ByteQueue backlog;
    GHashTable *streams; /* until the guest has ended them */
    uint32_t last_stream;
    unsigned commands;

    ByteQueue log;
    size_t log_allowance;
    ChannelLogSink *log_sink;
    char *log_target;
};

struct ChannelStream {
    Channel *channel;
    uint32_t id;
    bool is_command;
    bool abandoned; /* its user has freed it; it stays only to be counted until the guest ends it */

    GCond changed;
    int event_fd;
    bool event_pending;

    size_t credit;
    bool input_closed, wants_room;

    ByteQueue outputs[2];
    unsigned older_output;
    size_t allowance, taken; /* what the guest may still send; what we owe it credit for */
    bool stdout_ended, stdout_end_reported;

    char diagnostics[WIRE_MAX_MESSAGE + 1]; /* standard error that a blocking call passed over */
    bool ended;
    WireEnd end;
};

/* Each needs the lock held. */

/* Sends as much of the backlog as fits now, and leaves the rest to the thread. */
void channel_flush(Channel *channel);
/* Why commands can no longer run, or NULL. */
const char *channel_interruption(const Channel *channel);
void channel_notify_all(Channel *channel);
/* False once the deadline has passed. */
bool channel_wait(Channel *channel, GCond *condition, Deadline deadline);

ChannelStream *channel_stream_open(Channel *channel, const WireRequest *request, GError **error);
void channel_stream_notify(ChannelStream *stream);
/* False if the frame breaks the protocol. */
MUST_USE bool channel_stream_accept(ChannelStream *stream, const WireFrame *frame);
void channel_stream_destroy(ChannelStream *stream);
