#include "http/connection.h"

#include <errno.h>

#include "http/body.h"

#define RELAY_SIZE 65536
#define CHUNK_OVERHEAD sizeof "10000\r\n\r\n"

struct HttpConnection {
    HttpTransport transport;

    Reader unread; /* within `input` */
    size_t input_used;
    HttpBody incoming;
    bool incoming_open;

    HttpFraming outgoing;
    uint64_t outgoing_left;
    size_t output_used;

    /* Only the part that was used is ever touched. */
    uint8_t input[HTTP_MAX_HEAD_SIZE];
    uint8_t output[MAX(HTTP_MAX_HEAD_SIZE, RELAY_SIZE + CHUNK_OVERHEAD)];
};

HttpConnection *http_connection_new(HttpTransport transport)
{
    HttpConnection *connection = g_malloc(sizeof *connection);
    memset(connection, 0, offsetof(HttpConnection, input));
    connection->transport = transport;
    return connection;
}

void http_connection_free(HttpConnection *connection)
{
    if (!connection)
        return;
    explicit_bzero(connection->input, connection->input_used);
    explicit_bzero(connection->output, connection->output_used);
    g_free(connection);
}

static bool fail_transport(GError **error)
{
    if (errno == ETIMEDOUT)
        return fail(error, "http.timeout", "the other end of the connection stopped responding");
    return fail(error, "http.io", "the connection failed: %s", g_strerror(errno));
}

/* The size of the head in the first `size` bytes of input, none of whose first `seen` ends it. */
static size_t find_head(const HttpConnection *connection, size_t seen, size_t size)
{
    size_t skipped = seen - MIN(seen, strlen("\n\r"));
    size_t found = http_head_size(reader_of(connection->input + skipped, size - skipped));
    return found ? skipped + found : 0;
}

/* Appends to the `held` bytes of input; if the transport can peek, nothing beyond a head. */
static ssize_t read_towards_head(HttpConnection *connection, size_t held)
{
    const HttpTransport *transport = &connection->transport;
    uint8_t *space = connection->input + held;
    size_t wanted = sizeof connection->input - held;
    if (transport->peek) {
        ssize_t peeked = transport->peek(transport->context, space, wanted);
        if (peeked <= 0)
            return peeked;
        size_t head_size = find_head(connection, held, held + (size_t)peeked);
        wanted = head_size ? head_size - held : (size_t)peeked;
        explicit_bzero(space, (size_t)peeked);
    }
    return transport->read(transport->context, space, wanted);
}

static bool read_head_bytes(HttpConnection *connection, Reader *ret, GError **error)
{
    if (connection->incoming_open)
        return fail(error, "http.invalid", "the previous HTTP body was not read to its end");
    size_t held = connection->unread.left;
    if (held > 0)
        memmove(connection->input, connection->unread.at, held);
    connection->unread = reader_of(connection->input, 0);

    size_t head_size = find_head(connection, 0, held);
    while (head_size == 0) {
        if (held == sizeof connection->input)
            return fail(error, "http.too_large", "an HTTP head is over %d bytes",
                        HTTP_MAX_HEAD_SIZE);
        ssize_t size = read_towards_head(connection, held);
        if (held == 0 && (size == 0 || (size < 0 && errno == ECONNRESET)))
            return fail(error, "http.closed", "the connection was closed");
        if (size == 0)
            return fail(error, "http.io", "the connection was closed within an HTTP head");
        if (size < 0)
            return fail_transport(error);
        head_size = find_head(connection, held, held + (size_t)size);
        held += (size_t)size;
        connection->input_used = MAX(connection->input_used, held);
    }
    connection->unread = reader_of(connection->input, held);
    return reader_take(&connection->unread, head_size, ret);
}

static HttpHead *begin_incoming(HttpConnection *connection, HttpHead *head)
{
    if (head) {
        connection->incoming = http_body_of(head);
        connection->incoming_open = !http_body_ended(&connection->incoming);
    }
    return head;
}

HttpHead *http_read_request(HttpConnection *connection, GError **error)
{
    Reader bytes = { 0 };
    if (!read_head_bytes(connection, &bytes, error))
        return NULL;
    return begin_incoming(connection, http_parse_request(bytes, error));
}

HttpHead *http_read_response(HttpConnection *connection, const char *method, GError **error)
{
    Reader bytes = { 0 };
    if (!read_head_bytes(connection, &bytes, error))
        return NULL;
    return begin_incoming(connection, http_parse_response(bytes, method, error));
}

/* Reads more of the body: into `bytes` if no framing can be among it, or else into the input. */
static bool refill(HttpConnection *connection, void *bytes, size_t capacity, GError **error)
{
    const HttpTransport *transport = &connection->transport;
    size_t plain = MIN(capacity, http_body_plain_bytes(&connection->incoming));
    void *space = plain ? bytes : connection->input;
    ssize_t size =
        transport->read(transport->context, space, plain ? plain : sizeof connection->input);
    if (size < 0)
        return fail_transport(error);
    if (size == 0 && connection->incoming.framing != HTTP_BODY_UNTIL_CLOSE)
        return fail(error, "http.io", "the connection was closed within an HTTP body");
    connection->incoming_open = size > 0;
    connection->unread = reader_of(space, (size_t)size);
    if (!plain)
        connection->input_used = MAX(connection->input_used, (size_t)size);
    return true;
}

ssize_t http_read_body(HttpConnection *connection, void *bytes, size_t capacity, GError **error)
{
    if (capacity == 0) {
        fail(error, "http.too_large", "there is no room for the HTTP body");
        return -1;
    }
    while (connection->incoming_open) {
        Reader data;
        if ((connection->unread.left == 0 && !refill(connection, bytes, capacity, error)) ||
            !http_body_take(&connection->incoming, &connection->unread, capacity, &data, error))
            return -1;
        if (http_body_ended(&connection->incoming))
            connection->incoming_open = false;
        if (data.left > 0 && data.at != bytes)
            memcpy(bytes, data.at, data.left);
        if (data.left > 0)
            return (ssize_t)data.left;
    }
    return 0;
}

static bool fail_body_size(size_t max_size, GError **error)
{
    return fail(error, "http.too_large", "an HTTP body is over the limit of %zu bytes", max_size);
}

static bool promises_more_than(const HttpConnection *connection, size_t size)
{
    return connection->incoming_open && connection->incoming.framing == HTTP_BODY_LENGTH &&
           connection->incoming.left > size;
}

bool http_read_body_into(HttpConnection *connection, void *bytes, size_t capacity, size_t *ret_size,
                         GError **error)
{
    if (promises_more_than(connection, capacity))
        return fail_body_size(capacity, error);
    size_t held = 0;
    while (connection->incoming_open) {
        uint8_t excess;
        bool full = held == capacity;
        ssize_t size =
            full ? http_read_body(connection, &excess, 1, error)
                 : http_read_body(connection, (uint8_t *)bytes + held, capacity - held, error);
        if (size < 0)
            return false;
        if (size > 0 && full)
            return fail_body_size(capacity, error);
        held += (size_t)size;
    }
    *ret_size = held;
    return true;
}

GBytes *http_read_whole_body(HttpConnection *connection, size_t max_size, GError **error)
{
    max_size = MIN(max_size, G_MAXINT);
    g_autoptr(GByteArray) body = g_byte_array_sized_new(1);
    uint8_t part[16384];
    while (connection->incoming_open && !promises_more_than(connection, max_size - body->len)) {
        ssize_t size = http_read_body(connection, part, sizeof part, error);
        if (size < 0)
            return NULL;
        if ((size_t)size > max_size - body->len)
            return fail_body_size(max_size, error), NULL;
        g_byte_array_append(body, part, (guint)size);
    }
    if (connection->incoming_open)
        return fail_body_size(max_size, error), NULL;
    return g_byte_array_free_to_bytes(g_steal_pointer(&body));
}

bool http_body_was_read(const HttpConnection *connection)
{
    return !connection->incoming_open;
}

size_t http_buffered(const HttpConnection *connection)
{
    return connection->unread.left;
}

ssize_t http_read_raw(HttpConnection *connection, void *bytes, size_t capacity)
{
    size_t size = MIN(capacity, connection->unread.left);
    if (size > 0 && reader_copy(&connection->unread, bytes, size))
        return (ssize_t)size;
    return connection->transport.read(connection->transport.context, bytes, capacity);
}

static bool send_bytes(HttpConnection *connection, const void *bytes, size_t size, GError **error)
{
    return size == 0 || connection->transport.write(connection->transport.context, bytes, size) ||
           fail_transport(error);
}

bool http_write_head_using(HttpConnection *connection, const HttpHead *head, void *buffer,
                           size_t capacity, GError **error)
{
    Writer out = writer_into(buffer, capacity);
    bool sent =
        http_head_write(head, &out, error) && send_bytes(connection, buffer, out.size, error);
    explicit_bzero(buffer, out.size);

    HttpBody body = http_body_of(head);
    connection->outgoing = sent ? body.framing : HTTP_BODY_NONE;
    connection->outgoing_left = sent ? body.left : 0;
    return sent;
}

bool http_write_head(HttpConnection *connection, const HttpHead *head, GError **error)
{
    return http_write_head_using(connection, head, connection->output, HTTP_MAX_HEAD_SIZE, error);
}

/* One write for the whole chunk, so that an event is one packet and one TLS record. */
static bool send_chunk(HttpConnection *connection, Reader data, GError **error)
{
    char line[CHUNK_OVERHEAD];
    g_snprintf(line, sizeof line, "%zx\r\n", data.left);
    Writer out = writer_into(connection->output, sizeof connection->output);
    writer_bytes(&out, line, strlen(line));
    writer_bytes(&out, data.at, data.left);
    writer_bytes(&out, "\r\n", 2);
    connection->output_used = MAX(connection->output_used, out.size);
    return send_bytes(connection, out.bytes, out.size, error);
}

bool http_write_body(HttpConnection *connection, const void *bytes, size_t size, GError **error)
{
    if (connection->outgoing == HTTP_BODY_CHUNKED) {
        Reader rest = reader_of(bytes, size), chunk;
        while (rest.left > 0 && reader_take(&rest, MIN(rest.left, RELAY_SIZE), &chunk))
            if (!send_chunk(connection, chunk, error))
                return false;
        return true;
    }
    if (size > connection->outgoing_left)
        return fail(error, "http.invalid", "an HTTP body is longer than its head said");
    connection->outgoing_left -= size;
    return send_bytes(connection, bytes, size, error);
}

bool http_end_body(HttpConnection *connection, GError **error)
{
    HttpFraming framing = connection->outgoing;
    if (framing == HTTP_BODY_LENGTH && connection->outgoing_left > 0)
        return fail(error, "http.invalid", "an HTTP body is shorter than its head said");
    connection->outgoing = HTTP_BODY_NONE;
    connection->outgoing_left = 0;
    return framing != HTTP_BODY_CHUNKED || send_chunk(connection, reader_of("", 0), error);
}

bool http_write_message(HttpConnection *connection, HttpHead *head, const void *body, size_t size,
                        GError **error)
{
    head->framing = HTTP_BODY_LENGTH;
    head->length = size;
    return http_write_head(connection, head, error) &&
           http_write_body(connection, body, head->body_omitted ? 0 : size, error) &&
           http_end_body(connection, error);
}

bool http_relay_body(HttpConnection *from, HttpConnection *to, GError **error)
{
    uint8_t part[RELAY_SIZE];
    size_t used = 0;
    ssize_t size;
    while ((size = http_read_body(from, part, sizeof part, error)) > 0) {
        used = MAX(used, (size_t)size);
        if (!http_write_body(to, part, (size_t)size, error))
            break;
    }
    explicit_bzero(part, used);
    return size == 0 && http_end_body(to, error);
}
