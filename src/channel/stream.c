#include "channel/internal.h"

#include <sys/eventfd.h>

/* Calls are few, unless a guest never answers them. */
#define MAX_STREAMS (WIRE_MAX_COMMANDS + 64)
#define THAW_TIMEOUT_MS 120000

static bool fail_interrupted(GError **error, const char *reason)
{
    return fail(error, "sandbox.interrupted", "%s", reason);
}

static bool fail_timeout(GError **error)
{
    return fail(error, "guest.timeout", "the guest did not answer in time");
}

static uint32_t unused_id(Channel *channel)
{
    do
        channel->last_stream++;
    while (channel->last_stream == WIRE_LOG_STREAM ||
           g_hash_table_contains(channel->streams, GUINT_TO_POINTER(channel->last_stream)));
    return channel->last_stream;
}

ChannelStream *channel_stream_open(Channel *channel, const WireRequest *request, GError **error)
{
    bool is_command = request->operation == WIRE_RUN;
    const char *interruption = is_command ? channel_interruption(channel) : channel->end_reason;
    if (interruption)
        return fail_interrupted(error, interruption), NULL;
    if (is_command && channel->commands >= WIRE_MAX_COMMANDS)
        return fail_null(error, "exec.busy",
                         "the sandbox already runs %d attached commands\n"
                         "Try again when one has ended, or use --detach.",
                         WIRE_MAX_COMMANDS);
    if (g_hash_table_size(channel->streams) >= MAX_STREAMS ||
        channel->backlog.size > CHANNEL_BACKLOG_LIMIT)
        return fail_null(error, "guest.busy",
                         "the guest is not keeping up\nTry again, or stop the sandbox.");

    auto_fd event_fd = is_command ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (is_command && event_fd < 0)
        return fail_errno_null(error, "opening a stream to the guest");
    uint32_t id = unused_id(channel);
    if (!wire_put_request(&channel->backlog, id, request))
        return fail_null(error, "exec.too_large",
                         "the command and its variables exceed %zu bytes\n"
                         "Send large data on standard input.",
                         WIRE_MAX_REQUEST);

    ChannelStream *stream = g_new(ChannelStream, 1);
    *stream = (ChannelStream){
        .channel = channel_ref(channel),
        .id = id,
        .is_command = is_command,
        .event_fd = fd_steal(&event_fd),
        .credit = WIRE_WINDOW,
        .allowance = is_command ? WIRE_WINDOW : 0,
        .input_closed = !(request->flags & WIRE_RUN_INPUT),
    };
    g_cond_init(&stream->changed);
    g_hash_table_insert(channel->streams, GUINT_TO_POINTER(id), stream);
    channel->commands += is_command;
    channel_flush(channel);
    return stream;
}

ChannelStream *channel_start(Channel *channel, const ChannelCommand *command, GError **error)
{
    WireRequest request = {
        .operation = WIRE_RUN,
        .flags = (command->tool ? WIRE_RUN_TOOL : 0) | (command->input ? WIRE_RUN_INPUT : 0) |
                 (command->tty ? WIRE_RUN_TTY : 0) | (command->detach ? WIRE_RUN_DETACH : 0) |
                 (command->in_workspace ? WIRE_RUN_IN_WORKSPACE : 0) |
                 (command->main ? WIRE_RUN_MAIN : 0) | (command->kept ? WIRE_RUN_KEPT : 0),
        .rows = command->rows,
        .columns = command->columns,
        .timeout_ms = (uint64_t)command->timeout_ms,
        .user = command->user,
        .workdir = command->workdir,
        .argv = command->argv,
        .environment = command->environment,
    };
    LOCK_SCOPE(&channel->lock);
    Deadline deadline = deadline_in(THAW_TIMEOUT_MS);
    while (channel->frozen && !channel_interruption(channel))
        if (!channel_wait(channel, &channel->thawed, deadline))
            return fail_null(error, "sandbox.busy", "the sandbox is being saved\nTry again.");
    return channel_stream_open(channel, &request, error);
}

ChannelStream *channel_connect(Channel *channel, uint16_t port, GError **error)
{
    g_autofree char *number = g_strdup_printf("%u", port);
    const char *argv[] = { "connect", number, NULL };
    ChannelCommand command = { .argv = argv, .workdir = "/", .tool = true, .input = true };
    return channel_start(channel, &command, error);
}

static void release_buffers(ChannelStream *stream)
{
    byte_queue_clear(&stream->outputs[0]);
    byte_queue_clear(&stream->outputs[1]);
    fd_close(&stream->event_fd);
}

void channel_stream_destroy(ChannelStream *stream)
{
    release_buffers(stream);
    g_cond_clear(&stream->changed);
    g_free(stream);
}

void channel_stream_free(ChannelStream *stream)
{
    if (!stream)
        return;
    g_autoptr(Channel) channel = stream->channel;
    LOCK_SCOPE(&channel->lock);
    if (stream->ended) {
        channel_stream_destroy(stream);
        return;
    }
    stream->abandoned = true;
    release_buffers(stream);
    if (stream->is_command) {
        wire_put_frame(&channel->backlog, WIRE_HANG_UP, stream->id, NULL, 0);
        channel_flush(channel);
    }
}

void channel_stream_notify(ChannelStream *stream)
{
    g_cond_broadcast(&stream->changed);
    if (stream->event_fd >= 0 && !stream->event_pending)
        eventfd_write(stream->event_fd, 1);
    stream->event_pending = true;
}

static bool accept_output(ChannelStream *stream, unsigned which, Reader bytes)
{
    if (bytes.left == 0 || bytes.left > stream->allowance || (which == 0 && stream->stdout_ended))
        return false;
    stream->allowance -= bytes.left;
    if (stream->outputs[!which].size == 0)
        stream->older_output = which;
    if (!stream->abandoned)
        byte_queue_add(&stream->outputs[which], bytes.at, bytes.left);
    return true;
}

static bool accept_credit(ChannelStream *stream, Reader payload)
{
    uint32_t amount;
    if (!wire_get_number(payload, &amount) || amount == 0 || amount > WIRE_WINDOW - stream->credit)
        return false;
    stream->credit += amount;
    return true;
}

static bool accept_end(ChannelStream *stream, Reader payload)
{
    if (!wire_get_end(payload, &stream->end))
        return false;
    stream->ended = true;
    stream->channel->commands -= stream->is_command;
    g_hash_table_remove(stream->channel->streams, GUINT_TO_POINTER(stream->id));
    return true;
}

bool channel_stream_accept(ChannelStream *stream, const WireFrame *frame)
{
    bool valid = false;
    if (frame->type == WIRE_STDOUT || frame->type == WIRE_STDERR) {
        valid = accept_output(stream, frame->type == WIRE_STDERR, frame->payload);
    } else if (frame->type == WIRE_CREDIT) {
        valid = accept_credit(stream, frame->payload);
    } else if (frame->type == WIRE_END) {
        valid = accept_end(stream, frame->payload);
    } else if (frame->type == WIRE_STDOUT_END) {
        valid = frame->payload.left == 0 && !stream->stdout_ended;
        stream->stdout_ended = true;
    }

    if (stream->ended && stream->abandoned)
        channel_stream_destroy(stream);
    else
        channel_stream_notify(stream);
    return valid;
}

static const char *interruption_of(const ChannelStream *stream)
{
    if (stream->ended)
        return NULL;
    return stream->is_command ? channel_interruption(stream->channel) : stream->channel->end_reason;
}

static bool is_over(const ChannelStream *stream)
{
    return stream->ended || interruption_of(stream);
}

static void send_number(ChannelStream *stream, WireType type, uint32_t number)
{
    if (is_over(stream))
        return;
    wire_put_number(&stream->channel->backlog, type, stream->id, number);
    channel_flush(stream->channel);
}

static ChannelEvent take(ChannelStream *stream, void *bytes, size_t capacity, size_t *ret_size)
{
    unsigned which = stream->older_output;
    if (stream->outputs[which].size == 0)
        which = !which;
    *ret_size = byte_queue_take(&stream->outputs[which], bytes, capacity);
    if (*ret_size == 0) {
        if (!stream->stdout_ended || stream->stdout_end_reported)
            return is_over(stream) ? CHANNEL_END : CHANNEL_NOTHING;
        stream->stdout_end_reported = true;
        return CHANNEL_STDOUT_END;
    }

    if (stream->outputs[!which].size)
        stream->older_output = !which;
    stream->taken += *ret_size;
    if (stream->taken >= WIRE_CREDIT_STEP) {
        send_number(stream, WIRE_CREDIT, (uint32_t)stream->taken);
        stream->allowance += stream->taken;
        stream->taken = 0;
    }
    return which ? CHANNEL_STDERR : CHANNEL_STDOUT;
}

static size_t offer(ChannelStream *stream, const void *bytes, size_t size)
{
    Channel *channel = stream->channel;
    if (is_over(stream) || stream->input_closed)
        return size;
    if (channel->backlog.size >= CHANNEL_BACKLOG_HIGH) {
        stream->wants_room = true;
        return 0;
    }
    size = MIN(size, stream->credit);
    if (size == 0)
        return 0;
    stream->credit -= size;
    wire_put_split(&channel->backlog, WIRE_STDIN, WIRE_STDIN, stream->id, reader_of(bytes, size));
    channel_flush(channel);
    return size;
}

/* Like take(), but waits, and sets standard error aside. CHANNEL_NOTHING is the deadline. */
static ChannelEvent take_waiting(ChannelStream *stream, void *bytes, size_t capacity,
                                 Deadline deadline, size_t *ret_size)
{
    for (;;) {
        ChannelEvent event = take(stream, bytes, capacity, ret_size);
        if (event == CHANNEL_STDERR) {
            size_t length = strlen(stream->diagnostics);
            memcpy(stream->diagnostics + length, bytes, MIN(*ret_size, WIRE_MAX_MESSAGE - length));
            if (deadline_left(deadline) == 0)
                return CHANNEL_NOTHING;
        } else if (event != CHANNEL_NOTHING ||
                   !channel_wait(stream->channel, &stream->changed, deadline)) {
            return event;
        }
    }
}

ssize_t channel_stream_read(ChannelStream *stream, void *bytes, size_t capacity, Deadline deadline,
                            GError **error)
{
    LOCK_SCOPE(&stream->channel->lock);
    if (stream->stdout_end_reported)
        return 0;
    size_t size;
    ChannelEvent event = take_waiting(stream, bytes, capacity, deadline, &size);
    if (event == CHANNEL_NOTHING)
        return fail_timeout(error), -1;
    if (event == CHANNEL_END && !stream->ended)
        return fail_interrupted(error, interruption_of(stream)), -1;
    return (ssize_t)size;
}

bool channel_stream_write(ChannelStream *stream, const void *bytes, size_t size, Deadline deadline,
                          GError **error)
{
    LOCK_SCOPE(&stream->channel->lock);
    Reader rest = reader_of(bytes, size);
    while (rest.left) {
        if (interruption_of(stream))
            return fail_interrupted(error, interruption_of(stream));
        size_t accepted = offer(stream, rest.at, rest.left);
        if (!reader_skip(&rest, accepted) ||
            (accepted == 0 && !channel_wait(stream->channel, &stream->changed, deadline)))
            return fail_timeout(error);
    }
    return true;
}

void channel_stream_close_input(ChannelStream *stream)
{
    LOCK_SCOPE(&stream->channel->lock);
    if (stream->input_closed || is_over(stream))
        return;
    stream->input_closed = true;
    wire_put_frame(&stream->channel->backlog, WIRE_STDIN_END, stream->id, NULL, 0);
    channel_flush(stream->channel);
}

bool channel_stream_finish(ChannelStream *stream, Deadline deadline, ChannelExit *ret,
                           GError **error)
{
    LOCK_SCOPE(&stream->channel->lock);
    uint8_t dropped[4096];
    size_t size;
    ChannelEvent event;
    while ((event = take_waiting(stream, dropped, sizeof dropped, deadline, &size)) != CHANNEL_END)
        if (!is_over(stream) && (event == CHANNEL_NOTHING || deadline_left(deadline) == 0))
            return fail_timeout(error);
    if (!stream->ended)
        return fail_interrupted(error, interruption_of(stream));

    *ret = (ChannelExit){ .status = stream->end.status, .signal = stream->end.signal };
    g_strlcpy(ret->message, *stream->end.message ? stream->end.message : stream->diagnostics,
              sizeof ret->message);
    g_strchomp(ret->message);
    return true;
}

int channel_stream_fd(const ChannelStream *stream)
{
    return stream->event_fd;
}

void channel_stream_rearm(ChannelStream *stream)
{
    LOCK_SCOPE(&stream->channel->lock);
    eventfd_t count;
    if (stream->event_pending)
        eventfd_read(stream->event_fd, &count);
    stream->event_pending = false;
}

ChannelEvent channel_stream_take(ChannelStream *stream, void *bytes, size_t capacity,
                                 size_t *ret_size)
{
    LOCK_SCOPE(&stream->channel->lock);
    return take(stream, bytes, capacity, ret_size);
}

size_t channel_stream_offer(ChannelStream *stream, const void *bytes, size_t size)
{
    LOCK_SCOPE(&stream->channel->lock);
    return offer(stream, bytes, size);
}

bool channel_stream_is_over(ChannelStream *stream)
{
    LOCK_SCOPE(&stream->channel->lock);
    return is_over(stream);
}

static void send_notice(ChannelStream *stream, WireType type, uint32_t number)
{
    LOCK_SCOPE(&stream->channel->lock);
    if (stream->channel->backlog.size <= CHANNEL_BACKLOG_LIMIT)
        send_number(stream, type, number);
}

void channel_stream_signal(ChannelStream *stream, int number)
{
    send_notice(stream, WIRE_SIGNAL, (uint32_t)number);
}

void channel_stream_resize(ChannelStream *stream, uint16_t rows, uint16_t columns)
{
    send_notice(stream, WIRE_RESIZE, (uint32_t)rows << 16 | columns);
}
