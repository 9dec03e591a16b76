/* A real channel whose guest is the test, at the other end of a socket pair. */
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include "channel/stream.h"
#include "channel/wire/request.h"

#define PATIENCE_MS 20000

typedef struct {
    Channel *channel;
    int fd;
    Reader stale; /* sent before the answer to the greeting */
    uint8_t version;
    WireReceiver receiver;
    ByteQueue out;
} Peer;

/* The host may hang up midway, which is the test's to notice. */
static inline void peer_flush(Peer *peer)
{
    Reader bytes = byte_queue_view(&peer->out);
    G_GNUC_UNUSED bool sent =
        fd_write_all(peer->fd, bytes.at, bytes.left, deadline_in(PATIENCE_MS));
    byte_queue_clear(&peer->out);
}

static inline WireEvent peer_next(Peer *peer)
{
    WireEvent event = WIRE_NEEDS_MORE;
    while (event == WIRE_NEEDS_MORE) {
        uint8_t byte;
        g_assert_true(fd_read_all(peer->fd, &byte, 1, deadline_in(PATIENCE_MS)));
        Reader input = reader_of(&byte, 1);
        event = wire_receive(&peer->receiver, &input);
    }
    return event;
}

static inline const WireFrame *peer_expect(Peer *peer, WireType type)
{
    g_assert_cmpint(peer_next(peer), ==, WIRE_GOT_FRAME);
    g_assert_cmpint(peer->receiver.frame.type, ==, type);
    return &peer->receiver.frame;
}

static inline void *peer_answer_greeting(void *data)
{
    Peer *peer = data;
    g_assert_cmpint(peer_next(peer), ==, WIRE_GOT_GREETING);
    uint8_t version = peer->version ? peer->version : WIRE_NEWEST_VERSION;
    byte_queue_add(&peer->out, peer->stale.at, peer->stale.left);
    byte_queue_add(&peer->out, wire_marker, WIRE_MARKER_SIZE);
    byte_queue_add(&peer->out, peer->receiver.greeting.nonce, WIRE_NONCE_SIZE);
    byte_queue_add(&peer->out, (uint8_t[]){ 0, version, 0, version }, 4);
    peer_flush(peer);
    return NULL;
}

static inline bool peer_open(Peer *peer, GError **error)
{
    int ends[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
    peer->fd = ends[1];
    GThread *thread = g_thread_new("guest", peer_answer_greeting, peer);
    peer->channel = channel_open(ends[0], deadline_in(PATIENCE_MS), error);
    g_thread_join(thread);
    return peer->channel != NULL;
}

static inline void peer_clear(Peer *peer)
{
    channel_unref(peer->channel);
    fd_close(&peer->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Peer, peer_clear)

/* Streams are numbered from 1. */
static inline ChannelStream *peer_start(Peer *peer, GError **error)
{
    ChannelCommand command = { .argv = (const char *[]){ "cat", NULL }, .input = true };
    return channel_start(peer->channel, &command, error);
}

static inline void peer_end(Peer *peer, uint32_t stream, WireEnd end)
{
    wire_put_end(&peer->out, stream, &end);
    peer_flush(peer);
}
