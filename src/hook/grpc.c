#include "hook/grpc.h"

#include <nghttp2/nghttp2.h>

#define MAX_CALLS 128
#define MAX_HEADER_SIZE 8192
/* Of messages not yet whole and answers not yet taken, over all the calls of a connection. */
#define MAX_HELD_SIZE ((size_t)64 << 20)
#define WINDOW_SIZE (4 << 20)
#define PREFIX_SIZE 5

struct GrpcConnection {
    const GrpcHandlers *handlers;
    nghttp2_session *session;
    GHashTable *calls;
    size_t held;
    bool known;
};

typedef struct {
    GrpcConnection *connection;
    int32_t id;
    char *path, *authorization;
    void *handled; /* from `begin` */
    GByteArray *input, *output;
    bool finished;
    GError *failure;
} Call;

static void call_free(void *data)
{
    Call *call = data;
    call->connection->held -= call->input->len + call->output->len;
    if (call->handled)
        call->connection->handlers->end(call->handled);
    g_byte_array_unref(call->input);
    g_byte_array_unref(call->output);
    g_clear_error(&call->failure);
    g_free(call->path);
    g_free(call->authorization);
    g_free(call);
}

static Call *find_call(GrpcConnection *connection, int32_t id)
{
    return g_hash_table_lookup(connection->calls, &id);
}

static const char *status_of(const GError *failure)
{
    static const char *const by_kind[][2] = {
        { ".denied", "7" },    { ".not_found", "12" },   { ".invalid", "3" },
        { ".too_large", "8" }, { ".incompatible", "9" },
    };
    if (!failure)
        return "0";
    if (g_str_has_prefix(error_code(failure), "token."))
        return "16";
    for (size_t i = 0; i < G_N_ELEMENTS(by_kind); i++)
        if (g_str_has_suffix(error_code(failure), by_kind[i][0]))
            return by_kind[i][1];
    return "13";
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value) };
}

static ssize_t take_output(nghttp2_session *session, int32_t id, uint8_t *bytes, size_t capacity,
                           uint32_t *flags, nghttp2_data_source *source, void *connection)
{
    Call *call = source->ptr;
    size_t size = MIN(capacity, call->output->len);
    if (size > 0) {
        memcpy(bytes, call->output->data, size);
        g_byte_array_remove_range(call->output, 0, size);
        call->connection->held -= size;
        return (ssize_t)size;
    }
    if (!call->finished)
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    g_autofree char *message =
        g_uri_escape_string(call->failure ? call->failure->message : "", " ,:/'\"", FALSE);
    nghttp2_nv trailers[] = { header("grpc-status", status_of(call->failure)),
                              header("grpc-message", message) };
    return nghttp2_submit_trailer(session, id, trailers, call->failure ? 2 : 1) == 0
               ? 0
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static bool answer_message(Call *call, Reader message)
{
    g_autoptr(GByteArray) reply = g_byte_array_new();
    bool answered = false;
    if (!call->connection->handlers->answer(call->handled, message, reply, &answered,
                                            &call->failure))
        return false;
    if (answered) {
        uint32_t length = GUINT32_TO_BE(reply->len);
        g_byte_array_append(call->output, (const uint8_t[]){ 0 }, 1);
        g_byte_array_append(call->output, (const uint8_t *)&length, sizeof length);
        g_byte_array_append(call->output, reply->data, reply->len);
        call->connection->held += PREFIX_SIZE + reply->len;
    }
    return true;
}

static bool answer_whole_messages(Call *call)
{
    Reader rest = reader_of(call->input->data, call->input->len);
    for (;;) {
        Reader next = rest, message;
        uint8_t compressed;
        uint32_t length;
        if (!reader_u8(&next, &compressed) || !reader_be32(&next, &length))
            break;
        if (compressed)
            return fail(&call->failure, "compression.not_found", "messages must be uncompressed");
        if (length > GRPC_MAX_MESSAGE_SIZE)
            return fail(&call->failure, "message.too_large", "a message may have %d bytes",
                        GRPC_MAX_MESSAGE_SIZE);
        if (!reader_take(&next, length, &message))
            break;
        if (!answer_message(call, message))
            return false;
        rest = next;
    }
    size_t used = call->input->len - rest.left;
    if (used > 0)
        g_byte_array_remove_range(call->input, 0, used);
    call->connection->held -= used;
    return true;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *data)
{
    GrpcConnection *connection = data;
    Call *call = find_call(connection, id);
    if (!call || call->finished)
        return 0;
    if (connection->held + size > MAX_HELD_SIZE) {
        fail(&call->failure, "connection.too_large", "too much is in flight on this connection");
    } else {
        g_byte_array_append(call->input, bytes, size);
        connection->held += size;
    }
    call->finished = call->failure || !answer_whole_messages(call);
    nghttp2_session_resume_data(session, id);
    return 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    GrpcConnection *connection = data;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (g_hash_table_size(connection->calls) == MAX_CALLS)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    Call *call = g_new(Call, 1);
    *call = (Call){ connection, frame->hd.stream_id, .input = g_byte_array_new(),
                    .output = g_byte_array_new() };
    g_hash_table_insert(connection->calls, &call->id, call);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t size, uint8_t flags, void *data)
{
    Call *call = find_call(data, frame->hd.stream_id);
    if (!call || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    /* nghttp2 ends both with a NUL, and has refused any within. */
    char **kept = g_str_equal((const char *)name, ":path")           ? &call->path
                  : g_str_equal((const char *)name, "authorization") ? &call->authorization
                                                                     : NULL;
    if (kept && (*kept || size > MAX_HEADER_SIZE))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (kept)
        *kept = g_strndup((const char *)value, size);
    return 0;
}

static int begin_call(Call *call)
{
    GrpcConnection *connection = call->connection;
    call->handled =
        connection->handlers->begin(connection->handlers->service, call->path ? call->path : "",
                                    call->authorization, &call->failure);
    call->finished = !call->handled;
    connection->known |= !call->finished;
    nghttp2_nv headers[] = { header(":status", "200"), header("content-type", "application/grpc") };
    nghttp2_data_provider body = { .source.ptr = call, .read_callback = take_output };
    return nghttp2_submit_response(connection->session, call->id, headers, G_N_ELEMENTS(headers),
                                   &body);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    Call *call = find_call(data, frame->hd.stream_id);
    bool is_headers = frame->hd.type == NGHTTP2_HEADERS;
    if (!call || (!is_headers && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (is_headers && frame->headers.cat == NGHTTP2_HCAT_REQUEST && begin_call(call) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM && !call->finished) {
        if (call->input->len > 0)
            fail(&call->failure, "message.invalid", "the last message was cut short");
        call->finished = true;
        nghttp2_session_resume_data(session, call->id);
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *data)
{
    GrpcConnection *connection = data;
    g_hash_table_remove(connection->calls, &id);
    return 0;
}

GrpcConnection *grpc_connection_new(const GrpcHandlers *handlers)
{
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return NULL;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);

    g_autoptr(GrpcConnection) connection = g_new0(GrpcConnection, 1);
    connection->handlers = handlers;
    connection->calls = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, call_free);
    int problem = nghttp2_session_server_new(&connection->session, callbacks, connection);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry settings[] = { { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_CALLS },
                                          { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE } };
    if (problem != 0 ||
        nghttp2_submit_settings(connection->session, 0, settings, G_N_ELEMENTS(settings)) != 0 ||
        nghttp2_session_set_local_window_size(connection->session, 0, 0, WINDOW_SIZE) != 0)
        return NULL;
    return g_steal_pointer(&connection);
}

void grpc_connection_free(GrpcConnection *connection)
{
    if (!connection)
        return;
    nghttp2_session_del(connection->session);
    g_hash_table_unref(connection->calls);
    g_free(connection);
}

bool grpc_connection_feed(GrpcConnection *connection, Reader input, GByteArray *output)
{
    nghttp2_session *session = connection->session;
    if (input.left > 0 && nghttp2_session_mem_recv(session, input.at, input.left) < 0)
        return false;
    const uint8_t *bytes;
    ssize_t size;
    while ((size = nghttp2_session_mem_send(session, &bytes)) > 0)
        g_byte_array_append(output, bytes, size);
    return size == 0 && nghttp2_session_want_read(session);
}

bool grpc_connection_is_known(const GrpcConnection *connection)
{
    return connection->known;
}
