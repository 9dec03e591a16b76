/* Whatever a client sends before it goes, the relay ends with a status. */
#include "../unit/channel_support.h"
#include "sandbox/exec_relay.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_auto(Peer) peer = { 0 };
    g_assert_true(peer_open(&peer, NULL));
    g_autoptr(ChannelStream) stream = peer_start(&peer, NULL);

    int ends[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
    auto_fd ours = ends[0];
    g_assert_cmpint(send(ends[1], bytes, size, MSG_DONTWAIT), >=, 0);
    close(ends[1]);

    RelayOptions options = { .stream = stream, .deadline = DEADLINE_NEVER };
    g_autoptr(json_t) result = exec_relay_stream(&options, ours);
    g_assert_cmpint(json_get_integer(result, "status", 0), >=, 125);
    return 0;
}
