/* The framing, and its recovery from a snapshot that cuts it anywhere. */
#include <glib.h>

#include "channel/wire/request.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ByteQueue, byte_queue_clear)

#define NONCE ((const uint8_t *)"0123456789abcdef")
#define NEW_NONCE ((const uint8_t *)"fedcba9876543210")

static void add_marker(ByteQueue *queue, size_t size)
{
    byte_queue_add(queue, wire_marker, size);
}

static void put_host_session(ByteQueue *out)
{
    static const char seed[] = "seedseedseedseedseedseedseedseedseedseedseedseedseedseedseedseed";
    WireRequest wake = { .operation = WIRE_WAKE,
                         .clock = 1700000000000000,
                         .hostname = "dev",
                         .machine_id = "0123456789abcdef0123456789abcdef",
                         .seed = reader_of(seed, WIRE_SEED_SIZE) };
    WireRequest run = { .operation = WIRE_RUN,
                        .flags = WIRE_RUN_INPUT | WIRE_RUN_TTY | WIRE_RUN_IN_WORKSPACE,
                        .rows = 24,
                        .columns = 80,
                        .timeout_ms = 1500,
                        .user = "root",
                        .workdir = "src",
                        .argv = (const char *[]){ "cat", "", NULL },
                        .environment = (const char *[]){ "A=b", NULL } };
    wire_put_greeting(out, NONCE);
    g_assert_true(wire_put_request(out, 1, &wake) && wire_put_request(out, 2, &run));
    wire_put_frame(out, WIRE_STDIN, 2, "in", 2);
    wire_put_number(out, WIRE_RESIZE, 2, 30 << 16 | 100);
    wire_put_number(out, WIRE_SIGNAL, 2, 15);
    wire_put_number(out, WIRE_CREDIT, 2, 65536);
    wire_put_frame(out, WIRE_STDIN_END, 2, NULL, 0);
    wire_put_frame(out, WIRE_HANG_UP, 2, NULL, 0);
}

static GBytes *load_fixture(const char *name)
{
    char *bytes;
    size_t size;
    const char *path = g_test_get_filename(G_TEST_DIST, "fixtures/guest-protocol-v1", name, NULL);
    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

/* Old snapshots hold guests that expect exactly these bytes. */
static void test_host_still_speaks_version_1(void)
{
    g_autoptr(GBytes) fixture = load_fixture("from-host.bin");
    g_auto(ByteQueue) ours = { 0 };
    put_host_session(&ours);
    g_assert_cmpmem(ours.bytes, ours.size, g_bytes_get_data(fixture, NULL),
                    g_bytes_get_size(fixture));
}

static void test_host_still_hears_version_1(void)
{
    g_autoptr(GBytes) fixture = load_fixture("from-guest.bin");
    Reader input = reader_of(g_bytes_get_data(fixture, NULL), g_bytes_get_size(fixture));
    g_autofree WireReceiver *receiver = g_new0(WireReceiver, 1);
    g_assert_cmpint(wire_receive(receiver, &input), ==, WIRE_GOT_GREETING);
    g_assert_cmpuint(wire_agree_version(&receiver->greeting), ==, 1);

    g_autoptr(GString) heard = g_string_new(NULL);
    while (wire_receive(receiver, &input) == WIRE_GOT_FRAME) {
        WireFrame frame = receiver->frame;
        WireEnd end;
        g_string_append_printf(heard, "[%u ", frame.stream);
        if (frame.type == WIRE_END && wire_get_end(frame.payload, &end))
            g_string_append_printf(heard, "end %u %u %s]", end.status, end.signal, end.message);
        else
            g_string_append_printf(heard, "%s %.*s]",
                                   frame.type == WIRE_STDOUT       ? "stdout"
                                   : frame.type == WIRE_STDERR     ? "stderr"
                                   : frame.type == WIRE_STDOUT_END ? "closed"
                                                                   : "?",
                                   (int)frame.payload.left, frame.payload.at);
    }
    g_assert_cmpstr(heard->str, ==,
                    "[1 end 125 0 no][2 stdout out][2 stderr err][0 stdout log][2 closed ]"
                    "[2 end 143 15 ]");
}

/* Feeds `input` in pieces, and re-encodes what is received. */
static void transcribe(WireReceiver *receiver, Reader input, size_t step, ByteQueue *ret)
{
    Reader piece;
    while (input.left && reader_take(&input, MIN(step, input.left), &piece))
        while (piece.left) {
            WireEvent event = wire_receive(receiver, &piece);
            const WireFrame *frame = &receiver->frame;
            if (event == WIRE_GOT_GREETING)
                wire_put_greeting(ret, receiver->greeting.nonce);
            if (event == WIRE_GOT_FRAME)
                wire_put_frame(ret, frame->type, frame->stream, frame->payload.at,
                               frame->payload.left);
        }
}

static void check_cut(Reader old, size_t cut, size_t step)
{
    g_autofree WireReceiver *receiver = g_new0(WireReceiver, 1);
    g_auto(ByteQueue) fresh = { 0 }, before = { 0 }, after = { 0 };
    wire_put_greeting(&fresh, NEW_NONCE);
    wire_put_frame(&fresh, WIRE_STDIN, 1, "new", 3);

    transcribe(receiver, reader_of(old.at, cut), step, &before);
    g_assert_cmpmem(before.bytes, before.size, old.at, before.size);
    transcribe(receiver, byte_queue_view(&fresh), step, &after);

    /* A cut greeting may be completed and answered, which the host ignores. A frame never is. */
    size_t greeting_size = WIRE_MARKER_SIZE + WIRE_NONCE_SIZE + 4;
    if (cut < greeting_size && after.size > fresh.size)
        byte_queue_drop(&after, greeting_size);
    g_assert_cmpmem(byte_queue_view(&after).at, after.size, fresh.bytes, fresh.size);
}

static void test_restarts_after_a_cut_at_every_offset(void)
{
    g_auto(ByteQueue) old = { 0 }, awkward = { 0 };
    put_host_session(&old);
    for (size_t size = 1; size <= WIRE_MARKER_SIZE; size++)
        add_marker(&awkward, size);
    wire_put_split(&old, WIRE_STDIN, WIRE_STDIN, 3, byte_queue_view(&awkward));

    const size_t steps[] = { 1, 7, SIZE_MAX };
    for (size_t cut = 0; cut <= old.size; cut++)
        for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
            check_cut(byte_queue_view(&old), cut, steps[i]);
}

static void test_data_never_looks_like_a_restart(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    for (int round = 0; round < 30; round++) {
        g_auto(ByteQueue) data = { 0 }, sent = { 0 }, received = { 0 };
        for (size_t size = (size_t)g_rand_int_range(random, 1, 100000); data.size < size;) {
            add_marker(&data, round % 2 ? (size_t)g_rand_int_range(random, 0, 17) : 1);
            byte_queue_add(&data, "\n", (size_t)g_rand_int_range(random, 0, 2));
        }
        wire_put_split(&sent, WIRE_REQUEST_PART, WIRE_REQUEST, 0xf56b6f73, byte_queue_view(&data));
        g_assert_null(memmem(sent.bytes, sent.size, wire_marker, WIRE_MARKER_SIZE));

        g_autofree WireReceiver *receiver = g_new0(WireReceiver, 1);
        receiver->place = WIRE_IN_HEADER;
        for (Reader input = byte_queue_view(&sent); input.left;) {
            g_assert_cmpint(wire_receive(receiver, &input), ==, WIRE_GOT_FRAME);
            g_assert_cmpint(receiver->frame.type, ==,
                            input.left ? WIRE_REQUEST_PART : WIRE_REQUEST);
            byte_queue_add(&received, receiver->frame.payload.at, receiver->frame.payload.left);
        }
        g_assert_cmpmem(received.bytes, received.size, data.bytes, data.size);
    }
}

static void test_request_survives_whole_and_only_whole(void)
{
    g_auto(ByteQueue) session = { 0 };
    put_host_session(&session);
    g_autofree WireReceiver *receiver = g_new0(WireReceiver, 1);
    for (Reader input = byte_queue_view(&session); receiver->frame.stream != 2;)
        wire_receive(receiver, &input);

    Reader whole = receiver->frame.payload;
    WireRequest request;
    for (size_t size = 0; size < whole.left; size++) {
        g_autofree uint8_t *copy = g_memdup2(whole.at, size);
        g_assert_false(wire_get_request(reader_of(copy, size), &request));
        wire_request_clear(&request);
    }
    g_assert_true(wire_get_request(whole, &request));
    g_assert_cmpstrv(request.argv, ((const char *[]){ "cat", "", NULL }));
    g_assert_cmpstrv(request.environment, ((const char *[]){ "A=b", NULL }));
    g_assert_cmpstr(request.user, ==, "root");
    g_assert_cmpstr(request.workdir, ==, "src");
    g_assert_cmpuint(request.columns, ==, 80);
    g_assert_cmpuint(request.timeout_ms, ==, 1500);
    wire_request_clear(&request);
}

static void test_versions(void)
{
    g_assert_cmpuint(wire_agree_version(&(WireGreeting){ .oldest = 1, .newest = 900 }), ==,
                     WIRE_NEWEST_VERSION);
    g_assert_cmpuint(wire_agree_version(&(WireGreeting){ .oldest = 899, .newest = 900 }), ==, 0);
    g_assert_cmpuint(wire_agree_version(&(WireGreeting){ .oldest = 0, .newest = 0 }), ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/wire/host-still-speaks-version-1", test_host_still_speaks_version_1);
    g_test_add_func("/wire/host-still-hears-version-1", test_host_still_hears_version_1);
    g_test_add_func("/wire/cut-at-every-offset", test_restarts_after_a_cut_at_every_offset);
    g_test_add_func("/wire/data-never-looks-like-a-restart", test_data_never_looks_like_a_restart);
    g_test_add_func("/wire/request", test_request_survives_whole_and_only_whole);
    g_test_add_func("/wire/versions", test_versions);
    return g_test_run();
}
