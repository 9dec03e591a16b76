/* stream.h - a socket, with or without TLS, on which one thread may read while another writes. */
#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "http/connection.h"

/* The guest's end of a connection. Once it is gone or cut, waiting for an upstream is pointless. */
typedef struct {
    int fd;
    atomic_bool cut;
} Lifeline;

typedef struct Stream Stream;

/* Takes `fd`, which must not block. */
Stream *stream_new(int fd);
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

int stream_fd(const Stream *stream);
/* Either may be NULL. Before this stream waits to read, it flushes `waiting`. */
void stream_tie(Stream *stream, const Lifeline *lifeline, Stream *waiting);
void stream_set_deadline(Stream *stream, Deadline deadline);
MUST_USE bool stream_wait(Stream *stream, short events);

/* At least one byte, 0 at the end, or -1. */
MUST_USE ssize_t stream_read(Stream *stream, void *bytes, size_t capacity);
/* Puts bytes back, for the next reads or the next handshake. */
void stream_unread(Stream *stream, Reader bytes);
/* Puts back what `http` has read ahead, so that the stream can carry another protocol. */
void stream_reclaim(Stream *stream, HttpConnection *http);
/* Whether nothing has arrived, not even the end. Does not wait. */
bool stream_is_quiet(Stream *stream);

MUST_USE bool stream_write(Stream *stream, const void *bytes, size_t size);
/* While gathering, small writes are kept for stream_flush(), so that they travel together. */
void stream_gather(Stream *stream, bool gather);
bool stream_flush(Stream *stream);
/* Tells the peer that all has been written. */
void stream_finish(Stream *stream);
/* Makes the close a TCP reset, so that the peer takes nothing it got for complete. */
void stream_spoil(Stream *stream);

/* Takes `tls`, set up as a client or a server, and shakes hands. */
MUST_USE bool stream_start_tls(Stream *stream, SSL *tls);
/* Borrows `stream`. */
HttpConnection *stream_http(Stream *stream);
