/* http_support.h - a connection over bytes in memory, and a proxy made of two of them. */
#pragma once

#include "http/connection.h"

typedef struct {
    Reader input;
    size_t step; /* the most that one read gives; 0 for no limit */
    GString *output;
} Wire;

static inline ssize_t wire_peek(void *context, void *bytes, size_t size)
{
    const Wire *wire = context;
    Reader input = wire->input;
    size = MIN(MIN(size, input.left), wire->step ? wire->step : SIZE_MAX);
    return reader_copy(&input, bytes, size) ? (ssize_t)size : -1;
}

static inline ssize_t wire_read(void *context, void *bytes, size_t size)
{
    Wire *wire = context;
    ssize_t taken = wire_peek(wire, bytes, size);
    return reader_skip(&wire->input, (size_t)taken) ? taken : -1;
}

static inline bool wire_write(void *context, const void *bytes, size_t size)
{
    const Wire *wire = context;
    g_string_append_len(wire->output, bytes, (gssize)size);
    return true;
}

static inline HttpConnection *wire_connect(Wire *wire, bool peeks)
{
    return http_connection_new(
        (HttpTransport){ wire_read, peeks ? wire_peek : NULL, wire_write, wire });
}

/* Requests if `method` is NULL, or else responses to it. */
static inline HttpHead *wire_read_head(HttpConnection *connection, const char *method,
                                       GError **error)
{
    return method ? http_read_response(connection, method, error)
                  : http_read_request(connection, error);
}

/* Every whole message in `input`, written again, then the code that ended the reading. Each body
 * goes out in one piece, so the result does not depend on `step`. */
static inline GString *wire_rewrite(Reader input, const char *method, size_t step, bool peeks,
                                    const char **ret_code)
{
    Wire wire = { input, step, g_string_new(NULL) };
    g_autoptr(HttpConnection) connection = wire_connect(&wire, peeks);
    g_autoptr(GError) error = NULL;
    while (!error) {
        g_autoptr(HttpHead) head = wire_read_head(connection, method, &error);
        g_autoptr(GBytes) body = head ? http_read_whole_body(connection, SIZE_MAX, &error) : NULL;
        if (body && http_write_head(connection, head, &error) &&
            http_write_body(connection, g_bytes_get_data(body, NULL), g_bytes_get_size(body),
                            &error) &&
            !http_end_body(connection, &error))
            break;
    }
    *ret_code = error_code(error);
    return wire.output;
}
