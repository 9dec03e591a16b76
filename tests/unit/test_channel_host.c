/* The host's end, against a guest that lies, floods and stalls. */
#include <poll.h>
#include <signal.h>

#include "channel_support.h"
#include "sandbox/exec_relay.h"

#define BRIEF_MS 100
#define BYTES(literal) literal, sizeof(literal) - 1

static uint8_t zeroes[WIRE_WINDOW + 1];

static void assert_interrupted(ChannelStream *stream, const char *reason)
{
    g_autoptr(GError) error = NULL;
    ChannelExit end;
    g_assert_false(channel_stream_finish(stream, deadline_in(PATIENCE_MS), &end, &error));
    g_assert_cmpstr(error_code(error), ==, "sandbox.interrupted");
    g_assert_nonnull(strstr(error->message, reason));
}

static void assert_dropped(Peer *peer, ChannelStream *stream)
{
    g_assert_true(fd_wait(channel_end_fd(peer->channel), 0, deadline_in(PATIENCE_MS)));
    assert_interrupted(stream, "broke the control protocol");
}

typedef struct {
    const char *name, *bytes;
    size_t size;
} Lie;

static const Lie lies[] = {
    { "/channel/lie/unknown-stream", BYTES("\0\1\0\0\0\7\20x\n") },
    { "/channel/lie/unknown-type", BYTES("\0\0\0\0\0\1\77\n") },
    { "/channel/lie/a-frame-of-the-host's", BYTES("\0\1\0\0\0\1\4x\n") },
    { "/channel/lie/oversized-frame", BYTES("\377\377\0\0\0\1\20") },
    { "/channel/lie/wrong-trailer", BYTES("\0\1\0\0\0\1\20xx") },
    { "/channel/lie/empty-output", BYTES("\0\0\0\0\0\1\20\n") },
    { "/channel/lie/credit-never-spent", BYTES("\0\4\0\0\0\1\1\0\0\0\1\n") },
    { "/channel/lie/no-credit", BYTES("\0\4\0\0\0\1\1\0\0\0\0\n") },
    { "/channel/lie/closes-twice", BYTES("\0\0\0\0\0\1\22\n\0\0\0\0\0\1\22\n") },
    { "/channel/lie/short-end", BYTES("\0\1\0\0\0\1\23\0\n") },
    { "/channel/lie/signal-with-success", BYTES("\0\2\0\0\0\1\23\0\11\n") },
    { "/channel/lie/nul-in-message", BYTES("\0\4\0\0\0\1\23\1\0a\0\n") },
    { "/channel/lie/ends-the-log", BYTES("\0\2\0\0\0\0\23\0\0\n") },
};

static void test_lie(const void *data)
{
    const Lie *lie = data;
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(ChannelStream) stream = peer_start(&peer, NULL);
    byte_queue_add(&peer.out, lie->bytes, lie->size);
    peer_flush(&peer);
    assert_dropped(&peer, stream);
}

static void test_flood(const void *stream_id)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(ChannelStream) stream = peer_start(&peer, NULL);
    wire_put_split(&peer.out, WIRE_STDOUT, WIRE_STDOUT, GPOINTER_TO_UINT(stream_id),
                   reader_of(zeroes, WIRE_WINDOW + 1));
    peer_flush(&peer);
    assert_dropped(&peer, stream);
}

static void test_one_full_stream_holds_up_no_other(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(ChannelStream) full = peer_start(&peer, NULL), other = peer_start(&peer, NULL);
    wire_put_split(&peer.out, WIRE_STDOUT, WIRE_STDOUT, 1, reader_of(zeroes, WIRE_WINDOW));
    /* Only the host must keep the marker out of its data. */
    wire_put_frame(&peer.out, WIRE_STDOUT, 2, wire_marker, WIRE_MARKER_SIZE);
    peer_flush(&peer);

    uint8_t bytes[64];
    ssize_t size = channel_stream_read(other, bytes, sizeof bytes, deadline_in(PATIENCE_MS), NULL);
    g_assert_cmpmem(bytes, size, wire_marker, WIRE_MARKER_SIZE);
    g_assert_false(channel_stream_is_over(full));
}

static void test_stalled_guest_costs_bounded_memory(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(GPtrArray) streams =
        g_ptr_array_new_with_free_func((GDestroyNotify)channel_stream_free);
    g_autoptr(GError) error = NULL;
    size_t accepted = 0;
    for (ChannelStream *stream; (stream = peer_start(&peer, &error));) {
        g_ptr_array_add(streams, stream);
        accepted += channel_stream_offer(stream, zeroes, sizeof zeroes);
    }
    g_assert_cmpstr(error_code(error), ==, "exec.busy");
    g_assert_cmpuint(streams->len, ==, WIRE_MAX_COMMANDS);
    g_assert_cmpuint(accepted, <=, 8 * WIRE_WINDOW);

    g_clear_error(&error);
    g_assert_false(channel_stream_write(streams->pdata[0], "x", 1, deadline_in(BRIEF_MS), &error));
    g_assert_cmpstr(error_code(error), ==, "guest.timeout");
}

static void test_skips_what_the_old_host_was_owed(void)
{
    ByteQueue stale = { 0 };
    wire_put_greeting(&stale, zeroes);
    wire_put_frame(&stale, WIRE_STDOUT, 1, "old", 3);
    wire_put_end(&stale, 1, &(WireEnd){ .status = 9 });
    for (size_t cut = 0; cut <= stale.size; cut++) {
        g_auto(Peer) peer = { .stale = reader_of(stale.bytes, cut) };
        g_assert_true(peer_open(&peer, NULL));
        g_autoptr(ChannelStream) stream = peer_start(&peer, NULL);
        peer_end(&peer, 1, (WireEnd){ .status = 3 });
        ChannelExit end;
        g_assert_true(channel_stream_finish(stream, deadline_in(PATIENCE_MS), &end, NULL));
        g_assert_cmpint(end.status, ==, 3);
    }
    byte_queue_clear(&stale);
}

static void test_open_fails_clearly(void)
{
    g_autoptr(GError) newer = NULL, silent = NULL, dead = NULL;
    g_auto(Peer) peer = { .version = 200 };
    g_assert_false(peer_open(&peer, &newer));
    g_assert_cmpstr(error_code(newer), ==, "guest.incompatible");

    int ends[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
    g_assert_null(channel_open(dup(ends[0]), deadline_in(BRIEF_MS), &silent));
    g_assert_cmpstr(error_code(silent), ==, "guest.timeout");
    close(ends[1]);
    g_assert_null(channel_open(ends[0], DEADLINE_NEVER, &dead));
    g_assert_cmpstr(error_code(dead), ==, "guest.failed");
}

static void test_close_gives_its_reason(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(ChannelStream) stream = peer_start(&peer, NULL);
    channel_close(peer.channel, "the sandbox was rewound");
    assert_interrupted(stream, "was rewound");
    g_assert_null(peer_start(&peer, NULL));
}

static void *start_in_thread(void *peer)
{
    return peer_start(peer, NULL);
}

static void *freeze_in_thread(void *data)
{
    Peer *peer = data;
    g_assert_true(channel_freeze(peer->channel, NULL));
    return NULL;
}

static uint8_t next_operation(Peer *peer)
{
    return peer_expect(peer, WIRE_REQUEST)->payload.at[0];
}

static void test_commands_wait_out_a_freeze(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    GThread *freezer = g_thread_new("freeze", freeze_in_thread, &peer);
    g_assert_cmpint(next_operation(&peer), ==, WIRE_FREEZE);
    peer_end(&peer, 1, (WireEnd){ 0 });
    g_thread_join(freezer);

    GThread *starter = g_thread_new("start", start_in_thread, &peer);
    g_assert_false(fd_wait(peer.fd, POLLIN, deadline_in(BRIEF_MS)));
    channel_thaw(peer.channel);
    g_assert_cmpint(next_operation(&peer), ==, WIRE_THAW);
    g_assert_cmpint(next_operation(&peer), ==, WIRE_RUN);
    channel_stream_free(g_thread_join(starter));
    peer_expect(&peer, WIRE_HANG_UP);
}

/* Relays stream 1 to a client that has sent `from_client`, and returns the result as text. */
static char *relay(Peer *peer, Deadline deadline, Reader from_client, const WireEnd *end)
{
    g_autoptr(ChannelStream) stream = peer_start(peer, NULL);
    int ends[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
    auto_fd ours = ends[0];
    auto_fd client = ends[1];
    g_assert_true(fd_write_all(client, from_client.at, from_client.left, DEADLINE_NEVER));
    if (end)
        peer_end(peer, 1, *end);
    g_autoptr(json_t) result =
        exec_relay_stream(&(RelayOptions){ .stream = stream, .deadline = deadline }, ours);
    return json_canonical(result);
}

static void test_timeout_needs_no_help_from_the_guest(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autofree char *result = relay(&peer, deadline_in(1), (Reader){ 0 }, NULL);
    g_assert_cmpstr(result, ==, "{\"status\":124,\"timed_out\":true}");
    peer_expect(&peer, WIRE_REQUEST);
    g_assert_cmpint(peer_expect(&peer, WIRE_SIGNAL)->payload.at[3], ==, SIGKILL);
}

static void test_result_holds_no_words_of_the_guest(void)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    WireEnd end = { .status = 127, .message = "\033[2J\xff\nforged" };
    g_autofree char *result = relay(&peer, DEADLINE_NEVER, (Reader){ 0 }, &end);
    g_assert_cmpstr(result, ==, "{\"error\":\"command.not_found\",\"status\":127}");
}

static const Lie bad_frames[] = {
    { "/relay/refuses/unknown-type", BYTES("\77\0\0\0\0") },
    { "/relay/refuses/oversized", BYTES("\0\0\1\0\1") },
    { "/relay/refuses/signal-0", BYTES("\5\0\0\0\1\0") },
    { "/relay/refuses/signal-65", BYTES("\5\0\0\0\1\101") },
    { "/relay/refuses/short-resize", BYTES("\4\0\0\0\2\0\1") },
    { "/relay/refuses/input-after-its-end", BYTES("\0\0\0\0\0\0\0\0\0\1x") },
};

static void test_bad_client_frame(const void *data)
{
    const Lie *frame = data;
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autofree char *result =
        relay(&peer, deadline_in(PATIENCE_MS), reader_of(frame->bytes, frame->size), NULL);
    g_assert_cmpstr(result, ==, "{\"error\":\"stream.invalid\",\"status\":125}");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(lies); i++)
        g_test_add_data_func(lies[i].name, &lies[i], test_lie);
    g_test_add_data_func("/channel/flood/command", GUINT_TO_POINTER(1), test_flood);
    g_test_add_data_func("/channel/flood/log", GUINT_TO_POINTER(WIRE_LOG_STREAM), test_flood);
    g_test_add_func("/channel/full-stream", test_one_full_stream_holds_up_no_other);
    g_test_add_func("/channel/stalled-guest", test_stalled_guest_costs_bounded_memory);
    g_test_add_func("/channel/stale-bytes", test_skips_what_the_old_host_was_owed);
    g_test_add_func("/channel/open-fails-clearly", test_open_fails_clearly);
    g_test_add_func("/channel/close", test_close_gives_its_reason);
    g_test_add_func("/channel/freeze", test_commands_wait_out_a_freeze);
    g_test_add_func("/relay/timeout", test_timeout_needs_no_help_from_the_guest);
    g_test_add_func("/relay/result", test_result_holds_no_words_of_the_guest);
    for (size_t i = 0; i < G_N_ELEMENTS(bad_frames); i++)
        g_test_add_data_func(bad_frames[i].name, &bad_frames[i], test_bad_client_frame);
    return g_test_run();
}
