#include "sandbox/exec_relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "channel/client_frame.h"
#include "channel/wire/request.h"
#include "http/api.h"
#include "sandbox/output_file.h"

#define STATUS_TIMED_OUT 124
/* How long the guest has to confirm a kill. */
#define KILL_TIMEOUT_MS 5000
#define TAKEN_STEP (CLIENT_INPUT_WINDOW / 4)

typedef struct {
    const RelayOptions *options;
    int client;
    ByteQueue from_client, to_client, to_guest;
    size_t taken; /* input that the client has not yet been told of */
    bool input_ended, client_done_sending, client_gone, progressed, killed;
    Deadline deadline;
    json_t *result; /* once the exit frame is queued */
    uint8_t buffer[CLIENT_FRAME_MAX_PAYLOAD];
} Relay;

/* Takes `exit`. The audit log gets an error's code alone, since the guest may have worded it. */
static void finish(Relay *relay, json_t *exit, const GError *error)
{
    relay->result = json_deep_copy(exit);
    if (error) {
        json_object_set_new(relay->result, "error", json_string(error_code(error)));
        json_object_update_new(exit, api_error_to_json(error));
    }
    g_autofree char *text = json_canonical(exit);
    client_frame_put(&relay->to_client, CLIENT_FRAME_EXIT, text, strlen(text));
    byte_queue_clear(&relay->to_guest);
    json_decref(exit);
}

static void finish_failed(Relay *relay, const GError *error)
{
    finish(relay, json_pack("{si}", "status", WIRE_STATUS_FAILED), error);
}

static void finish_timed_out(Relay *relay)
{
    g_autoptr(GError) error = NULL;
    if (relay->options->detach) {
        fail(&error, "guest.timeout", "the guest did not start the command in time");
        finish_failed(relay, error);
        return;
    }
    finish(relay, json_pack("{si sb}", "status", STATUS_TIMED_OUT, "timed_out", true), NULL);
}

static void explain_false_start(const ChannelExit *end, GError **error)
{
    if (end->status == WIRE_STATUS_NOT_FOUND)
        fail(error, "command.not_found",
             "%s\nInstall it in the sandbox. For shell syntax, use: sh -c '...'", end->message);
    else if (end->status == WIRE_STATUS_CANNOT_RUN)
        fail(error, "command.denied", "%s\nCheck that it is a program, and may be executed.",
             end->message);
    else
        fail(error, "exec.failed", "%s\nCheck --user and --workdir, and what the sandbox runs.",
             end->message);
}

static void finish_ended(Relay *relay)
{
    g_autoptr(GError) error = NULL;
    ChannelExit end;
    if (!channel_stream_finish(relay->options->stream, 0, &end, &error)) {
        g_autoptr(GError) explained = NULL;
        g_autofree char *cause = error_cause(error);
        fail(&explained, error_code(error),
             "%s while the command ran\nSee its state with: kosa8 ls", cause);
        finish_failed(relay, explained);
        return;
    }
    if (relay->killed && end.signal == SIGKILL) {
        finish_timed_out(relay);
        return;
    }

    json_t *exit = json_pack("{si}", "status", end.status);
    if (end.signal)
        json_object_set_new(exit, "signal", json_integer(end.signal));
    if (*end.message && end.status != 0)
        explain_false_start(&end, &error);
    else if (relay->options->detach)
        json_object_set_new(exit, "detached", json_true());
    finish(relay, exit, error);
}

static bool obey(Relay *relay, ClientFrame frame)
{
    uint16_t rows, columns;
    uint8_t number;
    if (frame.type == CLIENT_FRAME_STDIN && !relay->input_ended) {
        relay->input_ended = frame.payload.left == 0;
        byte_queue_add(&relay->to_guest, frame.payload.at, frame.payload.left);
        return true;
    }
    if (frame.type == CLIENT_FRAME_RESIZE && reader_be16(&frame.payload, &rows) &&
        reader_be16(&frame.payload, &columns) && frame.payload.left == 0) {
        channel_stream_resize(relay->options->stream, rows, columns);
        return true;
    }
    if (frame.type == CLIENT_FRAME_SIGNAL && reader_u8(&frame.payload, &number) && number > 0 &&
        number < NSIG && frame.payload.left == 0) {
        channel_stream_signal(relay->options->stream, number);
        return true;
    }
    return false;
}

static bool wants_client_bytes(const Relay *relay)
{
    return !relay->client_done_sending && relay->to_guest.size <= CLIENT_INPUT_WINDOW;
}

/* After the end, input is still read, for a client that writes all of it before it reads. */
static void read_client(Relay *relay)
{
    if (!wants_client_bytes(relay))
        return;
    ssize_t size = recv(relay->client, relay->buffer, sizeof relay->buffer, MSG_DONTWAIT);
    if (size < 0) {
        relay->client_gone |= errno != EAGAIN && errno != EINTR;
        return;
    }
    relay->progressed = true;
    relay->client_done_sending = size == 0;
    if (relay->result)
        return;

    byte_queue_add(&relay->from_client, relay->buffer, (size_t)size);
    ClientFrame frame;
    ClientFrameState state;
    while ((state = client_frame_take(&relay->from_client, &frame)) != CLIENT_FRAME_PARTIAL)
        if (state == CLIENT_FRAME_OVERSIZED || !obey(relay, frame)) {
            g_autoptr(GError) error = NULL;
            fail(&error, "stream.invalid",
                 "the client sent a frame that " API_STREAM_PROTOCOL " does not allow\n"
                 "See docs/guest-protocol.md.");
            finish_failed(relay, error);
            return;
        }
}

static bool client_has_room(const Relay *relay)
{
    return relay->to_client.size < CLIENT_FRAME_MAX_PAYLOAD;
}

static void feed_guest(Relay *relay)
{
    Reader input = byte_queue_view(&relay->to_guest);
    size_t size = channel_stream_offer(relay->options->stream, input.at, input.left);
    byte_queue_drop(&relay->to_guest, size);
    relay->taken += size;
    relay->progressed |= size > 0;

    if (relay->taken >= TAKEN_STEP && client_has_room(relay)) {
        uint32_t amount = (uint32_t)MIN(relay->taken, UINT32_MAX);
        client_frame_put_number(&relay->to_client, CLIENT_FRAME_TAKEN, 4, amount);
        relay->taken -= amount;
    }
    /* A client that vanished midway must not make its input look complete. */
    bool half_closed =
        relay->client_done_sending && relay->from_client.size == 0 && !fd_wait(relay->client, 0, 0);
    if (relay->to_guest.size == 0 && (relay->input_ended || half_closed))
        channel_stream_close_input(relay->options->stream);
}

static void drain_guest(Relay *relay)
{
    while (!relay->result && client_has_room(relay)) {
        size_t size;
        ChannelEvent event =
            channel_stream_take(relay->options->stream, relay->buffer, sizeof relay->buffer, &size);
        if (event == CHANNEL_NOTHING)
            return;
        if (event == CHANNEL_END)
            finish_ended(relay);
        if (size == 0)
            continue;
        if (relay->options->log_folder)
            output_append(relay->options->log_folder, relay->buffer, size);
        client_frame_put(&relay->to_client,
                         event == CHANNEL_STDOUT ? CLIENT_FRAME_STDOUT : CLIENT_FRAME_STDERR,
                         relay->buffer, size);
    }
}

static void write_client(Relay *relay)
{
    Reader output = byte_queue_view(&relay->to_client);
    if (output.left == 0)
        return;
    ssize_t size = send(relay->client, output.at, output.left, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
        relay->client_gone |= errno != EAGAIN && errno != EINTR;
        return;
    }
    byte_queue_drop(&relay->to_client, (size_t)size);
    relay->progressed = true;
}

/* The answer does not depend on the guest: one that ignores the kill is given up on. */
static void enforce_deadline(Relay *relay)
{
    if (deadline_left(relay->deadline) != 0)
        return;
    relay->deadline = DEADLINE_NEVER;
    if (relay->result || channel_stream_is_over(relay->options->stream))
        return;
    if (relay->killed) {
        finish_timed_out(relay);
        return;
    }
    channel_stream_signal(relay->options->stream, SIGKILL);
    relay->killed = true;
    relay->deadline = deadline_in(KILL_TIMEOUT_MS);
}

static void wait_for_change(Relay *relay)
{
    short events =
        (short)((wants_client_bytes(relay) ? POLLIN : 0) | (relay->to_client.size ? POLLOUT : 0));
    struct pollfd fds[] = { { relay->client, events },
                            { channel_stream_fd(relay->options->stream), POLLIN } };
    if (poll(fds, G_N_ELEMENTS(fds), deadline_left(relay->deadline)) > 0)
        relay->client_gone |= (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
}

json_t *exec_relay_stream(const RelayOptions *options, int client)
{
    g_autofree Relay *relay = g_new0(Relay, 1);
    relay->options = options;
    relay->client = client;
    relay->deadline = options->deadline;

    while (!relay->client_gone && !(relay->result && relay->to_client.size == 0)) {
        channel_stream_rearm(options->stream);
        relay->progressed = false;
        read_client(relay);
        if (!relay->result)
            feed_guest(relay);
        drain_guest(relay);
        enforce_deadline(relay);
        write_client(relay);
        if (!relay->progressed && !relay->client_gone)
            wait_for_change(relay);
    }

    byte_queue_clear(&relay->from_client);
    byte_queue_clear(&relay->to_client);
    byte_queue_clear(&relay->to_guest);
    return relay->result ? relay->result
                         : json_pack("{si sb}", "status", 128 + SIGHUP, "hung_up", true);
}
