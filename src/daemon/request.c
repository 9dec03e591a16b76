#include "daemon/request.h"

#include "http/api.h"

/* A person may be reading a stream through a pager. */
#define STREAM_IDLE_MS (INT64_C(24) * 3600 * 1000)

static HttpHead *begin_answer(Request *request, unsigned status, const char *type, bool last,
                              GError **error)
{
    request->answered = true;
    g_autoptr(HttpHead) head = http_head_new_response(status);
    if (!http_header_add(head, API_VERSION_HEADER, KOSA8_VERSION, error) ||
        (type && !http_header_add(head, "Content-Type", type, error)) ||
        (last && !http_header_add(head, "Connection", "close", error)))
        return NULL;
    return g_steal_pointer(&head);
}

static bool answer_json(Request *request, unsigned status, const json_t *body, GError **error)
{
    g_autofree char *text = json_canonical(body);
    g_autoptr(HttpHead) head =
        begin_answer(request, status, "application/json", status != 200, error);
    return head && http_write_message(request->connection, head, text, strlen(text), error);
}

bool request_answer_json(Request *request, const json_t *result, GError **error)
{
    return answer_json(request, 200, result, error);
}

void request_answer_error(Request *request, const GError *failure)
{
    g_autoptr(json_t) body = api_error_to_json(failure);
    answer_json(request, (unsigned)error_http_status(failure), body, NULL);
}

bool request_answer_typed(Request *request, const char *type, const void *bytes, size_t size,
                          GError **error)
{
    g_autoptr(HttpHead) head = begin_answer(request, 200, type, false, error);
    return head && http_write_message(request->connection, head, bytes, size, error);
}

bool request_answer_bytes(Request *request, const void *bytes, size_t size, GError **error)
{
    return request_answer_typed(request, "application/octet-stream", bytes, size, error);
}

bool request_answer_stream(Request *request, GError **error)
{
    g_autoptr(HttpHead) head = begin_answer(request, 200, "application/octet-stream", false, error);
    if (!head)
        return false;
    head->framing = HTTP_BODY_CHUNKED;
    request->socket->idle_ms = STREAM_IDLE_MS;
    return http_write_head(request->connection, head, error);
}

bool request_upgrade(Request *request, GError **error)
{
    request->upgraded = true;
    g_autoptr(HttpHead) head = begin_answer(request, 101, NULL, false, error);
    return head && http_header_add(head, "Connection", "Upgrade", error) &&
           http_header_add(head, "Upgrade", API_STREAM_PROTOCOL, error) &&
           http_write_head(request->connection, head, error);
}
