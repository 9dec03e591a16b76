/* connection.h - HTTP/1.1 messages over any blocking byte stream, in constant memory.
 *
 * Reading and writing share no state, so one thread may do each. Nothing written is held back.
 * After an error the connection is of no further use in that direction. Besides the parser's, the
 * errors are "http.closed" (the peer left before a head began), "http.timeout" and "http.io". */
#pragma once

#include "base/fd.h"
#include "http/head.h"

/* Each sets errno when it fails; ETIMEDOUT becomes "http.timeout". */
typedef struct {
    /* At least one byte, 0 at the end, or -1. */
    ssize_t (*read)(void *context, void *bytes, size_t size);
    /* Optional: as read, but leaves the bytes. With it, reading a head takes no byte beyond. */
    ssize_t (*peek)(void *context, void *bytes, size_t size);
    /* All of the bytes. */
    bool (*write)(void *context, const void *bytes, size_t size);
    void *context;
} HttpTransport;

/* The owner may change the limits between calls. */
typedef struct {
    int fd;
    int64_t idle_ms;   /* the longest single wait; 0 for no limit */
    Deadline deadline; /* for all waits together; 0 for none */
} HttpSocket;

/* Borrows `socket`. It can peek, so after an upgrade or a CONNECT the descriptor can be handed on.
 */
HttpTransport http_socket_transport(HttpSocket *socket);

typedef struct HttpConnection HttpConnection;

HttpConnection *http_connection_new(HttpTransport transport);
/* Wipes its buffers, and leaves the transport open. */
void http_connection_free(HttpConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpConnection, http_connection_free)

/* The previous message's body must have been read to its end. A 1xx is returned like any other. */
HttpHead *http_read_request(HttpConnection *connection, GError **error);
HttpHead *http_read_response(HttpConnection *connection, const char *method, GError **error);
/* Body bytes as soon as there are any, 0 at the body's end, or -1. A cut body is an error. Where it
 * can, this reads straight into `bytes`. */
MUST_USE ssize_t http_read_body(HttpConnection *connection, void *bytes, size_t capacity,
                                GError **error);
/* The whole body, or "http.too_large" if it does not fit. */
MUST_USE bool http_read_body_into(HttpConnection *connection, void *bytes, size_t capacity,
                                  size_t *ret_size, GError **error);
/* The whole body, on the heap and never wiped. */
GBytes *http_read_whole_body(HttpConnection *connection, size_t max_size, GError **error);
/* Whether the body of the last head has been read to its end. */
bool http_body_was_read(const HttpConnection *connection);

/* Bytes read ahead of the last message: the start of a tunnel, or a pipelined request. */
size_t http_buffered(const HttpConnection *connection);
/* After an upgrade or a CONNECT: those bytes first, then as the transport's read. */
MUST_USE ssize_t http_read_raw(HttpConnection *connection, void *bytes, size_t capacity);

/* Serialises into a buffer of the connection's, which it wipes at once. */
MUST_USE bool http_write_head(HttpConnection *connection, const HttpHead *head, GError **error);
/* The same, but in the caller's buffer, such as locked memory. */
MUST_USE bool http_write_head_using(HttpConnection *connection, const HttpHead *head, void *buffer,
                                    size_t capacity, GError **error);
/* Frames the bytes as the head said, and refuses more than it promised. */
MUST_USE bool http_write_body(HttpConnection *connection, const void *bytes, size_t size,
                              GError **error);
/* Refuses if fewer bytes were written than promised. To show that a body was cut, skip this and
 * close the transport. */
MUST_USE bool http_end_body(HttpConnection *connection, GError **error);

/* Gives `head` this length, and writes the whole message. */
MUST_USE bool http_write_message(HttpConnection *connection, HttpHead *head, const void *body,
                                 size_t size, GError **error);
/* Streams the body being read from `from` as the body being written to `to`, and ends it. */
MUST_USE bool http_relay_body(HttpConnection *from, HttpConnection *to, GError **error);
