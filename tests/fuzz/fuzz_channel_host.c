/* Whatever a guest sends, its commands end, and an abandoned one leaves nothing behind. */
#include "../unit/channel_support.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_log(const char *target, const void *bytes, size_t size)
{
    g_assert_true(size > 0 && size <= WIRE_WINDOW);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    channel_follow_log(peer.channel, check_log, "");
    g_autoptr(ChannelStream) fed = peer_start(&peer, NULL), other = peer_start(&peer, NULL);
    channel_stream_offer(fed, "some input", 10);
    channel_stream_free(peer_start(&peer, NULL));

    byte_queue_add(&peer.out, bytes, size);
    peer_flush(&peer);
    shutdown(peer.fd, SHUT_WR);

    ChannelStream *streams[] = { fed, other };
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        g_autoptr(GError) error = NULL;
        ChannelExit end;
        if (channel_stream_finish(streams[i], deadline_in(PATIENCE_MS), &end, &error))
            g_assert_true(end.signal == 0 || end.status == 128 + end.signal);
        else
            g_assert_cmpstr(error_code(error), ==, "sandbox.interrupted");
    }
    return 0;
}
