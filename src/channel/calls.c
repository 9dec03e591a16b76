/* What the host asks of guestd itself. Each call is a stream that carries only its end. */
#include "channel/internal.h"

#include "crypto/random.h"

/* Generous, since many emulated guests may share one core. */
#define MOUNT_TIMEOUT_MS 120000
#define WAKE_TIMEOUT_MS 60000
#define PROMPT_WAKE_MS 200
#define FREEZE_TIMEOUT_MS 10000
#define FLUSH_TIMEOUT_MS 60000
#define WARM_UP_TIMEOUT_MS 30000

/* Commands wait from the moment a freeze is sent to the moment a thaw is, so none that the guest
 * would have to start frozen can come between them. */
static ChannelStream *send_call(Channel *channel, WireRequest request, GError **error)
{
    LOCK_SCOPE(&channel->lock);
    request.clock = (uint64_t)g_get_real_time();
    channel->frozen |= request.operation == WIRE_FREEZE;
    channel->frozen &= (request.operation != WIRE_THAW && request.operation != WIRE_WAKE) ||
                       (request.flags & WIRE_REHEARSE);
    channel->stopping |= request.operation == WIRE_SHUT_DOWN;
    channel_notify_all(channel);
    return channel_stream_open(channel, &request, error);
}

static bool call(Channel *channel, WireRequest request, const char *what, int64_t timeout_ms,
                 GError **error)
{
    g_autoptr(ChannelStream) stream = send_call(channel, request, error);
    ChannelExit result;
    if (!stream || !channel_stream_finish(stream, deadline_in(timeout_ms), &result, error)) {
        g_prefix_error(error, "%s: ", what);
        return false;
    }
    return result.status == 0 || fail(error, "guest.failed", "%s: %s", what, result.message);
}

bool channel_mount(Channel *channel, GError **error)
{
    return call(channel, (WireRequest){ .operation = WIRE_MOUNT }, "mounting the guest's disks",
                MOUNT_TIMEOUT_MS, error);
}

bool channel_mount_share(Channel *channel, GError **error)
{
    return call(channel, (WireRequest){ .operation = WIRE_MOUNT_SHARE }, "mounting the live share",
                MOUNT_TIMEOUT_MS, error);
}

bool channel_wake(Channel *channel, const ChannelIdentity *identity, GError **error)
{
    G_STATIC_ASSERT(CHANNEL_SEED_SIZE == WIRE_SEED_SIZE);
    WireRequest request = {
        .operation = WIRE_WAKE,
        .hostname = identity->hostname,
        .machine_id = identity->machine_id,
        .seed = reader_of(identity->seed, sizeof identity->seed),
    };
    Deadline prompt = deadline_in(PROMPT_WAKE_MS);
    if (!call(channel, request, "waking the guest", WAKE_TIMEOUT_MS, error))
        return false;
    /* A slow guest has set its clock to a time that was already past. A thaw sets it again. */
    if (deadline_left(prompt) == 0)
        channel_thaw(channel);
    return true;
}

bool channel_freeze(Channel *channel, GError **error)
{
    if (call(channel, (WireRequest){ .operation = WIRE_FREEZE }, "pausing the guest's processes",
             FREEZE_TIMEOUT_MS, error))
        return true;
    channel_thaw(channel);
    return false;
}

void channel_thaw(Channel *channel)
{
    channel_stream_free(send_call(channel, (WireRequest){ .operation = WIRE_THAW }, NULL));
}

bool channel_sync(Channel *channel, GError **error)
{
    return call(channel, (WireRequest){ .operation = WIRE_SYNC }, "writing out the guest's files",
                FLUSH_TIMEOUT_MS, error);
}

bool channel_shut_down(Channel *channel, GError **error)
{
    return call(channel, (WireRequest){ .operation = WIRE_SHUT_DOWN }, "shutting the guest down",
                FLUSH_TIMEOUT_MS, error);
}

static const char *const true_argv[] = { "true", NULL };

/* Takes `started`, which may be NULL. */
static void see_out(ChannelStream *started)
{
    g_autoptr(ChannelStream) stream = started;
    if (!stream)
        return;
    channel_stream_close_input(stream);
    ChannelExit result;
    if (!channel_stream_finish(stream, deadline_in(WARM_UP_TIMEOUT_MS), &result, NULL))
        channel_stream_signal(stream, SIGKILL);
}

void channel_warm_up(Channel *channel)
{
    see_out(channel_start(channel, &(ChannelCommand){ .argv = true_argv, .input = true }, NULL));
}

void channel_rehearse(Channel *channel)
{
    uint8_t seed[WIRE_SEED_SIZE];
    random_fill(seed, sizeof seed);
    g_autofree char *machine_id = random_hex(16);
    WireRequest wake = {
        .operation = WIRE_WAKE,
        .flags = WIRE_REHEARSE,
        .hostname = "kosa8",
        .machine_id = machine_id,
        .seed = reader_of(seed, sizeof seed),
    };
    WireRequest run = { .operation = WIRE_RUN,
                        .flags = WIRE_REHEARSE | WIRE_RUN_INPUT,
                        .argv = true_argv };
    if (call(channel, wake, "rehearsing", WARM_UP_TIMEOUT_MS, NULL))
        see_out(send_call(channel, run, NULL));
}

bool channel_run_tool(Channel *channel, const char *const *argv, const void *input,
                      size_t input_size, Deadline deadline, int *ret_status, GError **error)
{
    ChannelCommand command = { .argv = argv, .user = "0", .tool = true, .input = input_size > 0 };
    g_autoptr(ChannelStream) stream = channel_start(channel, &command, error);
    if (!stream || !channel_stream_write(stream, input, input_size, deadline, error))
        return false;
    channel_stream_close_input(stream);

    ChannelExit result;
    if (!channel_stream_finish(stream, deadline, &result, error))
        return false;
    *ret_status = result.status;
    return true;
}
