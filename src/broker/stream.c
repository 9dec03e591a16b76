#include "broker/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#define GATHER_SIZE 16384
/* How long an upstream gets to take what a guest sent before it left. */
#define LAST_WRITE_MS 30000

struct Stream {
    int fd;
    SSL *tls;
    GMutex tls_lock;
    bool replaying; /* TLS still reads the bytes that were put back */
    GByteArray *unread;
    Deadline deadline;
    const Lifeline *lifeline;
    Stream *waiting;
    bool gathering;
    GByteArray *gathered;
};

typedef enum {
    TLS_HANDSHAKE,
    TLS_READ,
    TLS_WRITE,
    TLS_CLOSE
} TlsStep;

Stream *stream_new(int fd)
{
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){ .fd = fd,
                        .deadline = DEADLINE_NEVER,
                        .unread = g_byte_array_new(),
                        .gathered = g_byte_array_new() };
    g_mutex_init(&stream->tls_lock);
    return stream;
}

void stream_free(Stream *stream)
{
    if (!stream)
        return;
    SSL_free(stream->tls);
    fd_close(&stream->fd);
    g_byte_array_unref(stream->unread);
    g_byte_array_unref(stream->gathered);
    g_mutex_clear(&stream->tls_lock);
    g_free(stream);
}

int stream_fd(const Stream *stream)
{
    return stream->fd;
}

void stream_tie(Stream *stream, const Lifeline *lifeline, Stream *waiting)
{
    stream->lifeline = lifeline;
    stream->waiting = waiting;
}

void stream_set_deadline(Stream *stream, Deadline deadline)
{
    stream->deadline = deadline;
}

static bool is_cut(const Stream *stream)
{
    errno = ECONNABORTED;
    return stream->lifeline && stream->lifeline->cut;
}

bool stream_wait(Stream *stream, short events)
{
    struct pollfd fds[] = { { stream->fd, events },
                            { stream->lifeline ? stream->lifeline->fd : -1 } };
    int ready;
    do
        ready = poll(fds, G_N_ELEMENTS(fds), deadline_left(stream->deadline));
    while (ready < 0 && errno == EINTR);
    if (ready == 0)
        errno = ETIMEDOUT;
    if (ready <= 0 || is_cut(stream))
        return false;
    return fds[0].revents ||
           (events == POLLOUT && fd_wait(stream->fd, events, deadline_in(LAST_WRITE_MS)));
}

/* One attempt, which never waits. The count of bytes is in *size; the result is SSL_get_error(). */
static int try_tls(Stream *stream, TlsStep step, void *bytes, size_t *size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->tls_lock);
    for (;;) {
        ERR_clear_error();
        int result;
        if (step == TLS_READ)
            result = SSL_read_ex(stream->tls, bytes, *size, size);
        else if (step == TLS_WRITE)
            result = SSL_write_ex(stream->tls, bytes, *size, size);
        else if (step == TLS_HANDSHAKE)
            result = SSL_do_handshake(stream->tls);
        else
            result = SSL_shutdown(stream->tls) < 0 ? -1 : 1;
        int outcome = result > 0 ? SSL_ERROR_NONE : SSL_get_error(stream->tls, result);
        if (outcome != SSL_ERROR_WANT_READ || !stream->replaying)
            return outcome;
        stream->replaying = false;
        if (!SSL_set_rfd(stream->tls, stream->fd))
            return SSL_ERROR_SSL;
    }
}

static bool wait_to_read(Stream *stream)
{
    return (!stream->waiting || stream_flush(stream->waiting)) && stream_wait(stream, POLLIN);
}

static ssize_t run_tls(Stream *stream, TlsStep step, void *bytes, size_t size)
{
    for (;;) {
        size_t done = size;
        int outcome = try_tls(stream, step, bytes, &done);
        if (outcome == SSL_ERROR_NONE)
            return (ssize_t)done;
        if (outcome == SSL_ERROR_ZERO_RETURN && step == TLS_READ)
            return 0;
        errno = ECONNRESET;
        bool again = outcome == SSL_ERROR_WANT_WRITE  ? stream_wait(stream, POLLOUT)
                     : outcome != SSL_ERROR_WANT_READ ? false
                     : step == TLS_READ               ? wait_to_read(stream)
                                                      : stream_wait(stream, POLLIN);
        if (!again)
            return -1;
    }
}

ssize_t stream_read(Stream *stream, void *bytes, size_t capacity)
{
    if (is_cut(stream))
        return -1;
    if (stream->unread->len) {
        size_t size = MIN(capacity, stream->unread->len);
        memcpy(bytes, stream->unread->data, size);
        g_byte_array_remove_range(stream->unread, 0, (unsigned)size);
        return (ssize_t)size;
    }
    if (stream->tls)
        return run_tls(stream, TLS_READ, bytes, capacity);
    for (;;) {
        ssize_t size = recv(stream->fd, bytes, capacity, 0);
        if (size >= 0 || errno != EAGAIN || !wait_to_read(stream))
            return size;
    }
}

void stream_unread(Stream *stream, Reader bytes)
{
    if (bytes.left)
        g_byte_array_prepend(stream->unread, bytes.at, (unsigned)bytes.left);
}

void stream_reclaim(Stream *stream, HttpConnection *http)
{
    size_t size = http_buffered(http);
    g_autofree uint8_t *bytes = g_malloc(size);
    if (size && http_read_raw(http, bytes, size) == (ssize_t)size)
        stream_unread(stream, reader_of(bytes, size));
}

bool stream_is_quiet(Stream *stream)
{
    uint8_t byte;
    if (stream->unread->len)
        return false;
    if (stream->tls)
        return try_tls(stream, TLS_READ, &byte, &(size_t){ 1 }) == SSL_ERROR_WANT_READ;
    return recv(stream->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

static bool write_now(Stream *stream, Reader rest)
{
    while (rest.left) {
        if (is_cut(stream))
            return false;
        ssize_t size = stream->tls ? run_tls(stream, TLS_WRITE, (void *)rest.at, rest.left)
                                   : send(stream->fd, rest.at, rest.left, MSG_NOSIGNAL);
        bool going = size >= 0 ? reader_skip(&rest, (size_t)size)
                               : errno == EAGAIN && stream_wait(stream, POLLOUT);
        if (!going)
            return false;
    }
    return true;
}

bool stream_flush(Stream *stream)
{
    bool written = write_now(stream, reader_of(stream->gathered->data, stream->gathered->len));
    g_byte_array_set_size(stream->gathered, 0);
    return written;
}

bool stream_write(Stream *stream, const void *bytes, size_t size)
{
    bool fits = stream->gathering && size <= GATHER_SIZE - stream->gathered->len;
    if (fits)
        g_byte_array_append(stream->gathered, bytes, (unsigned)size);
    return fits || (stream_flush(stream) && write_now(stream, reader_of(bytes, size)));
}

void stream_gather(Stream *stream, bool gather)
{
    stream->gathering = gather;
}

void stream_finish(Stream *stream)
{
    if (stream_flush(stream) && stream->tls)
        run_tls(stream, TLS_CLOSE, NULL, 0);
    shutdown(stream->fd, SHUT_WR);
}

void stream_spoil(Stream *stream)
{
    struct linger at_once = { .l_onoff = 1 };
    setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

bool stream_start_tls(Stream *stream, SSL *tls)
{
    stream->tls = tls;
    if (!tls || !SSL_set_fd(tls, stream->fd))
        return false;
    if (stream->unread->len) {
        BIO *replay = BIO_new(BIO_s_mem());
        if (!replay)
            return false;
        SSL_set0_rbio(tls, replay);
        if (BIO_write(replay, stream->unread->data, (int)stream->unread->len) <= 0)
            return false;
        g_byte_array_set_size(stream->unread, 0);
        stream->replaying = true;
    }
    return run_tls(stream, TLS_HANDSHAKE, NULL, 0) >= 0;
}

static ssize_t read_for_http(void *stream, void *bytes, size_t size)
{
    return stream_read(stream, bytes, size);
}

static bool write_for_http(void *stream, const void *bytes, size_t size)
{
    return stream_write(stream, bytes, size);
}

HttpConnection *stream_http(Stream *stream)
{
    return http_connection_new(
        (HttpTransport){ .read = read_for_http, .write = write_for_http, .context = stream });
}
