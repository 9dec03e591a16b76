/* The whole of kosa8-net, libslirp included, fed frames that each follow a 2-byte length. We play a
 * broker that grants every request, so the guard alone must keep the guest to its one host. */
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#include "net/router.h"
#include "net/streams.h"

#define ALLOWED EGRESS_ADDRESS(192, 0, 2, 7)
#define POLICY "deny 192.0.2.7 192.0.2.7:123 a.test"
#define MAX_FRAMES 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((visibility("default"))) int socket(int domain, int type, int protocol)
{
    return streams_claim_socket();
}

__attribute__((visibility("default"))) int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    return 0;
}

static void make_pair(int type, int *ret_ours, int *ret_theirs)
{
    int pair[2];
    g_assert_no_errno(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, pair));
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
}

static void play_broker(int link, int *far_end)
{
    uint8_t buffer[1024];
    LinkMessage request;
    while (link_receive(link, buffer, sizeof buffer, &request, NULL)) {
        LinkMessage reply = { .id = request.id };
        auto_fd passed = -1;
        if (request.type == LINK_DENIED)
            continue;
        if (request.type == LINK_RESOLVE) {
            g_assert_cmpstr(request.name, ==, "a.test");
            reply.type = LINK_RESOLVED;
            reply.addresses[reply.address_count++] = ALLOWED;
        } else {
            g_assert_true(request.address == ALLOWED || request.address == EGRESS_BROKER);
            g_assert_true(request.port == 80 || request.port == 443 || request.port == 123);
            reply.type = LINK_OPENED;
            fd_close(far_end);
            make_pair(request.protocol == EGRESS_TCP ? SOCK_STREAM : SOCK_SEQPACKET, far_end,
                      &passed);
            send(*far_end, "hello", 5, 0);
        }
        g_assert_true(link_send(link, &reply, passed));
    }
    g_assert_cmpint(errno, ==, EAGAIN);
}

/* libslirp drops a segment with a wrong checksum, which would hide most of it from the fuzzer. */
static void write_frame(Writer *w, Reader frame)
{
    Packet packet;
    if (!packet_parse(frame, &packet) || packet.kind != PACKET_TCP || packet.options.left) {
        writer_bytes(w, frame.at, frame.left);
        return;
    }
    compose_tcp(w, &(Segment){ packet.from, packet.to, packet.sequence, packet.acknowledged,
                               packet.flags, 0, packet.payload });
}

static void turn(Router *router, int frames, Reader frame)
{
    static uint8_t bytes[4 + UINT16_MAX];
    Writer body = writer_into(bytes + 4, UINT16_MAX), length = writer_into(bytes, 4);
    write_frame(&body, frame);
    writer_number(&length, 4, body.size);
    g_assert_true(fd_write_all(frames, bytes, 4 + body.size, DEADLINE_NEVER));
    g_assert_true(router_turn(router));
    while (recv(frames, bytes, sizeof bytes, 0) > 0)
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    signal(SIGPIPE, SIG_IGN);
    auto_fd frames = -1;
    auto_fd their_frames = -1;
    auto_fd link = -1;
    auto_fd their_link = -1;
    auto_fd far_end = -1;
    make_pair(SOCK_STREAM, &frames, &their_frames);
    make_pair(SOCK_SEQPACKET, &link, &their_link);
    g_autoptr(Router) router = router_new(their_frames, their_link, -1);
    LinkMessage policy = { .type = LINK_POLICY, .policy = reader_of(POLICY, strlen(POLICY)) };
    g_assert_true(link_send(link, &policy, -1));

    Reader input = reader_of(data, size), frame;
    for (int i = 0; i < MAX_FRAMES && reader_prefixed(&input, 2, &frame); i++) {
        turn(router, frames, frame);
        /* Empty frames give it the turns to ask, to hear the answer and to act on it. */
        for (int idle = 0; idle < 3; idle++) {
            turn(router, frames, reader_of(NULL, 0));
            play_broker(link, &far_end);
        }
    }
    return 0;
}
