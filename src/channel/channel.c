/* The connection: the greeting, and the thread that reads from the guest. */
#include "channel/internal.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "crypto/random.h"

#define READ_SIZE 65536
/* A snapshot can hold what was on its way to the old host, but never this much. */
#define MAX_STALE_BYTES ((size_t)64 * 1024 * 1024)
#define LOG_BYTES_PER_MS 4096

#define MACHINE_ENDED "the sandbox's machine ended"
#define PROTOCOL_BROKEN "the guest broke the control protocol"

const char *channel_interruption(const Channel *channel)
{
    return channel->stopping ? "the sandbox was stopped" : channel->end_reason;
}

bool channel_wait(Channel *channel, GCond *condition, Deadline deadline)
{
    int left = deadline_left(deadline);
    if (left < 0)
        g_cond_wait(condition, &channel->lock);
    else if (left > 0)
        g_cond_wait_until(condition, &channel->lock,
                          g_get_monotonic_time() + left * G_TIME_SPAN_MILLISECOND);
    return left != 0;
}

static void notify_streams(Channel *channel, bool only_writers)
{
    GHashTableIter iterator;
    void *value;
    g_hash_table_iter_init(&iterator, channel->streams);
    while (g_hash_table_iter_next(&iterator, NULL, &value)) {
        ChannelStream *stream = value;
        if (stream->wants_room || !only_writers)
            channel_stream_notify(stream);
        stream->wants_room = false;
    }
}

void channel_notify_all(Channel *channel)
{
    notify_streams(channel, false);
    g_cond_broadcast(&channel->thawed);
}

static void end_channel(Channel *channel, const char *reason)
{
    if (channel->end_reason)
        return;
    channel->end_reason = g_strdup(reason);
    shutdown(channel->fd, SHUT_RDWR);
    channel_notify_all(channel);
}

/* A failed send needs no care here: the thread reads the end of the socket next. */
static void send_backlog(Channel *channel)
{
    Reader backlog = byte_queue_view(&channel->backlog);
    if (backlog.left == 0)
        return;
    ssize_t sent = send(channel->fd, backlog.at, backlog.left, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        sent = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)backlog.left;
    byte_queue_drop(&channel->backlog, (size_t)sent);

    if (channel->backlog.size > 2 * CHANNEL_BACKLOG_LIMIT)
        end_channel(channel, "the guest stopped reading the control channel");
    if (backlog.left >= CHANNEL_BACKLOG_HIGH && channel->backlog.size < CHANNEL_BACKLOG_HIGH)
        notify_streams(channel, true);
}

void channel_flush(Channel *channel)
{
    send_backlog(channel);
    if (channel->backlog.size)
        eventfd_write(channel->wake_fd, 1);
}

static bool accept_frame(Channel *channel, const WireFrame *frame)
{
    if (frame->stream != WIRE_LOG_STREAM) {
        ChannelStream *stream =
            g_hash_table_lookup(channel->streams, GUINT_TO_POINTER(frame->stream));
        return stream && channel_stream_accept(stream, frame);
    }
    size_t size = frame->payload.left;
    if (frame->type != WIRE_STDOUT || size == 0 || size > channel->log_allowance)
        return false;
    channel->log_allowance -= size;
    byte_queue_add(&channel->log, frame->payload.at, size);
    return true;
}

static void accept_bytes(Channel *channel, Reader bytes)
{
    while (bytes.left && !channel->end_reason) {
        WireEvent event = wire_receive(&channel->receiver, &bytes);
        if (event == WIRE_NEEDS_MORE)
            continue;
        if (event != WIRE_GOT_FRAME || !accept_frame(channel, &channel->receiver.frame))
            end_channel(channel, PROTOCOL_BROKEN);
    }
}

/* Lets go of the lock while the sink writes. */
static void deliver_log(Channel *channel)
{
    if (!channel->log_sink || channel->log.size == 0)
        return;
    ByteQueue log = channel->log;
    channel->log = (ByteQueue){ 0 };
    g_mutex_unlock(&channel->lock);
    channel->log_sink(channel->log_target, byte_queue_view(&log).at, log.size);
    byte_queue_clear(&log);
    g_mutex_lock(&channel->lock);
}

/* Credit is paced, so that a guest cannot keep the host's disk busy. Returns when to call again. */
static Deadline credit_log(Channel *channel, Deadline *not_before)
{
    size_t owed = WIRE_WINDOW - channel->log_allowance - channel->log.size;
    if (owed < WIRE_CREDIT_STEP)
        return DEADLINE_NEVER;
    if (deadline_left(*not_before) > 0)
        return *not_before;
    wire_put_number(&channel->backlog, WIRE_CREDIT, WIRE_LOG_STREAM, (uint32_t)owed);
    channel->log_allowance += owed;
    *not_before = deadline_in((int64_t)(owed / LOG_BYTES_PER_MS));
    return DEADLINE_NEVER;
}

static void *serve(void *data)
{
    Channel *channel = data;
    uint8_t buffer[READ_SIZE];
    Deadline next_log_credit = 0;

    g_mutex_lock(&channel->lock);
    for (deliver_log(channel); !channel->end_reason; deliver_log(channel)) {
        Deadline wake_at = credit_log(channel, &next_log_credit);
        send_backlog(channel);
        if (channel->backlog.size == 0 && channel->commands == 0)
            byte_queue_clear(&channel->backlog);
        struct pollfd fds[] = { { channel->fd, POLLIN | (channel->backlog.size ? POLLOUT : 0) },
                                { channel->wake_fd, POLLIN } };
        g_mutex_unlock(&channel->lock);

        eventfd_t count;
        if (poll(fds, G_N_ELEMENTS(fds), deadline_left(wake_at)) > 0 && fds[1].revents)
            eventfd_read(channel->wake_fd, &count);
        ssize_t size = recv(channel->fd, buffer, sizeof buffer, MSG_DONTWAIT);
        bool closed = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);

        g_mutex_lock(&channel->lock);
        if (closed)
            end_channel(channel, MACHINE_ENDED);
        else if (size > 0)
            accept_bytes(channel, reader_of(buffer, (size_t)size));
    }
    g_mutex_unlock(&channel->lock);
    return NULL;
}

static bool fail_greeting(GError **error)
{
    if (errno == ETIMEDOUT)
        return fail(error, "guest.timeout", "the guest did not answer in time");
    return fail(error, "guest.failed", "the machine ended before its guest answered");
}

static bool find_answer(WireReceiver *receiver, Reader *bytes, const uint8_t *nonce)
{
    while (bytes->left)
        if (wire_receive(receiver, bytes) == WIRE_GOT_GREETING &&
            memcmp(receiver->greeting.nonce, nonce, WIRE_NONCE_SIZE) == 0)
            return true;
    return false;
}

static bool settle(Channel *channel, Reader rest, GError **error)
{
    const WireGreeting *answer = &channel->receiver.greeting;
    channel->receiver.settled = true;
    channel->version = wire_agree_version(answer);
    if (!channel->version)
        return fail(error, "guest.incompatible",
                    "the guest speaks protocol versions %u to %u, and this kosa8 %u to %u\n"
                    "Upgrade kosa8, or restore the files alone with --disk-only.",
                    answer->oldest, answer->newest, WIRE_OLDEST_VERSION, WIRE_NEWEST_VERSION);
    accept_bytes(channel, rest);
    return true;
}

static bool greet(Channel *channel, Deadline deadline, GError **error)
{
    uint8_t nonce[WIRE_NONCE_SIZE], buffer[4096];
    random_fill(nonce, sizeof nonce);
    wire_put_greeting(&channel->backlog, nonce);
    size_t length = byte_queue_take(&channel->backlog, buffer, sizeof buffer);
    if (!fd_write_all(channel->fd, buffer, length, deadline))
        return fail_greeting(error);

    for (size_t stale = 0; stale < MAX_STALE_BYTES;) {
        errno = 0;
        ssize_t size = fd_read_some(channel->fd, buffer, sizeof buffer, deadline);
        if (size <= 0)
            return fail_greeting(error);
        Reader bytes = reader_of(buffer, (size_t)size);
        if (find_answer(&channel->receiver, &bytes, nonce))
            return settle(channel, bytes, error);
        if (deadline_left(deadline) == 0) {
            errno = ETIMEDOUT;
            return fail_greeting(error);
        }
        stale += (size_t)size;
    }
    return fail(error, "guest.failed", PROTOCOL_BROKEN);
}

Channel *channel_open(int fd, Deadline deadline, GError **error)
{
    g_autoptr(Channel) channel = g_new0(Channel, 1);
    g_atomic_ref_count_init(&channel->references);
    g_mutex_init(&channel->lock);
    g_mutex_init(&channel->join_lock);
    g_cond_init(&channel->thawed);
    channel->fd = fd;
    channel->streams = g_hash_table_new(NULL, NULL);
    channel->log_allowance = WIRE_WINDOW;
    channel->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (channel->wake_fd < 0)
        return fail_errno_null(error, "opening the control channel");
    if (!greet(channel, deadline, error))
        return NULL;

    channel->thread = g_thread_try_new("channel", serve, channel, NULL);
    if (!channel->thread)
        return fail_null(error, "host.busy", "the host has no room for another thread");
    return g_steal_pointer(&channel);
}

Channel *channel_ref(Channel *channel)
{
    g_atomic_ref_count_inc(&channel->references);
    return channel;
}

static void destroy_abandoned(void *id, void *stream, void *unused)
{
    channel_stream_destroy(stream);
}

void channel_unref(Channel *channel)
{
    if (!channel || !g_atomic_ref_count_dec(&channel->references))
        return;
    channel_close(channel, MACHINE_ENDED);
    g_hash_table_foreach(channel->streams, destroy_abandoned, NULL);
    g_hash_table_unref(channel->streams);
    byte_queue_clear(&channel->backlog);
    byte_queue_clear(&channel->log);
    fd_close(&channel->fd);
    fd_close(&channel->wake_fd);
    g_cond_clear(&channel->thawed);
    g_mutex_clear(&channel->lock);
    g_mutex_clear(&channel->join_lock);
    g_free(channel->end_reason);
    g_free(channel->log_target);
    g_free(channel);
}

void channel_close(Channel *channel, const char *reason)
{
    g_mutex_lock(&channel->lock);
    end_channel(channel, reason);
    g_mutex_unlock(&channel->lock);

    g_mutex_lock(&channel->join_lock);
    if (channel->thread)
        g_thread_join(g_steal_pointer(&channel->thread));
    g_mutex_unlock(&channel->join_lock);
}

bool channel_has_commands(Channel *channel)
{
    LOCK_SCOPE(&channel->lock);
    return channel->commands > 0;
}

int channel_end_fd(const Channel *channel)
{
    return channel->fd;
}

void channel_follow_log(Channel *channel, ChannelLogSink *sink, const char *target)
{
    LOCK_SCOPE(&channel->lock);
    if (channel->log_sink)
        return;
    channel->log_sink = sink;
    channel->log_target = g_strdup(target);
    if (channel->log.size)
        eventfd_write(channel->wake_fd, 1);
}
