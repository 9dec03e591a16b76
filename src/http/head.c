#include "http/head.h"

#include <inttypes.h>

#include "http/syntax.h"

HttpHead *http_head_new(void)
{
    /* The storage stays untouched, and so costs no memory until it is used. */
    HttpHead *head = g_malloc(sizeof *head);
    memset(head, 0, offsetof(HttpHead, storage));
    return head;
}

const char *http_head_store(HttpHead *head, Reader text)
{
    char *copy = head->storage + head->stored;
    if (!reader_to_string(text, copy, sizeof head->storage - head->stored))
        return NULL;
    head->stored += text.left + 1;
    return copy;
}

HttpHead *http_head_new_request(const char *method, const char *target)
{
    HttpHead *head = http_head_new();
    head->method = http_head_store(head, http_text(method));
    head->target = http_head_store(head, http_text(target));
    return head;
}

HttpHead *http_head_new_response(unsigned status)
{
    HttpHead *head = http_head_new();
    head->status = status;
    return head;
}

void http_head_free(HttpHead *head)
{
    if (head)
        explicit_bzero(head->storage, head->stored);
    g_free(head);
}

static void write_text(Writer *out, const char *text)
{
    writer_bytes(out, text, strlen(text));
}

static void write_header(Writer *out, const char *name, const char *value)
{
    write_text(out, name);
    write_text(out, ": ");
    write_text(out, value);
    write_text(out, "\r\n");
}

static void write_start_line(const HttpHead *head, Writer *out)
{
    const char *version = head->version_1_0 ? "HTTP/1.0" : "HTTP/1.1";
    char status[sizeof " 999 "];
    if (head->method) {
        write_text(out, head->method);
        write_text(out, " ");
        write_text(out, head->target);
        write_text(out, " ");
        write_text(out, version);
    } else {
        g_snprintf(status, sizeof status, " %u ", head->status);
        write_text(out, version);
        write_text(out, status);
        write_text(out, head->reason ? head->reason : http_reason(head->status));
    }
    write_text(out, "\r\n");
}

bool http_head_write(const HttpHead *head, Writer *out, GError **error)
{
    if (!http_head_check(head, error))
        return false;
    write_start_line(head, out);
    for (size_t i = 0; i < head->header_count; i++)
        write_header(out, head->headers[i].name, head->headers[i].value);

    bool may_have_body = head->method || (head->status >= 200 && head->status != 204);
    if (head->framing == HTTP_BODY_CHUNKED) {
        write_header(out, "Transfer-Encoding", "chunked");
    } else if (head->framing == HTTP_BODY_LENGTH && may_have_body) {
        char length[sizeof "18446744073709551615"];
        g_snprintf(length, sizeof length, "%" PRIu64, head->length);
        write_header(out, "Content-Length", length);
    }
    write_text(out, "\r\n");
    return !out->overflowed || fail(error, "http.too_large", "the HTTP head is too large to send");
}

static bool is_named(const HttpHeader *header, const char *name)
{
    return g_ascii_strcasecmp(header->name, name) == 0;
}

const char *http_header(const HttpHead *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (is_named(&head->headers[i], name))
            return head->headers[i].value;
    return NULL;
}

size_t http_header_count(const HttpHead *head, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < head->header_count; i++)
        count += is_named(&head->headers[i], name);
    return count;
}

static bool lists_token(Reader list, const char *token)
{
    for (Reader item; reader_until(&list, ',', &item);)
        if (http_equals_any_case(http_trim(item), token))
            return true;
    return http_equals_any_case(http_trim(list), token);
}

bool http_header_has_token(const HttpHead *head, const char *name, const char *token)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (is_named(&head->headers[i], name) &&
            lists_token(http_text(head->headers[i].value), token))
            return true;
    return false;
}

bool http_header_add(HttpHead *head, const char *name, const char *value, GError **error)
{
    HttpHeader header = { http_head_store(head, http_text(name)),
                          http_head_store(head, http_text(value)) };
    if (!header.name || !header.value || head->header_count == HTTP_MAX_HEADERS)
        return fail(error, "http.too_large", "the HTTP head has no room for another header");
    head->headers[head->header_count++] = header;
    return true;
}

bool http_header_set(HttpHead *head, const char *name, const char *value, GError **error)
{
    http_header_remove(head, name);
    return http_header_add(head, name, value, error);
}

void http_header_remove(HttpHead *head, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->header_count; i++)
        if (!is_named(&head->headers[i], name))
            head->headers[kept++] = head->headers[i];
    head->header_count = kept;
}

void http_remove_hop_headers(HttpHead *head)
{
    static const char *const always[] = {
        "Connection",         "Keep-Alive", "Proxy-Connection", "Proxy-Authorization",
        "Proxy-Authenticate", "TE",         "Trailer",          "Upgrade",
    };
    bool listed[HTTP_MAX_HEADERS] = { false };
    for (size_t i = 0; i < head->header_count; i++)
        listed[i] = !is_named(&head->headers[i], "Host") &&
                    http_header_has_token(head, "Connection", head->headers[i].name);
    size_t kept = 0;
    for (size_t i = 0; i < head->header_count; i++)
        if (!listed[i])
            head->headers[kept++] = head->headers[i];
    head->header_count = kept;
    for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
        http_header_remove(head, always[i]);
}

bool http_keeps_alive(const HttpHead *head)
{
    if (head->framing == HTTP_BODY_UNTIL_CLOSE ||
        http_header_has_token(head, "Connection", "close"))
        return false;
    return !head->version_1_0 || http_header_has_token(head, "Connection", "keep-alive");
}

const char *http_upgrade(const HttpHead *head)
{
    return http_header_has_token(head, "Connection", "upgrade") ? http_header(head, "Upgrade")
                                                                : NULL;
}

const char *http_reason(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        { 100, "Continue" },
        { 101, "Switching Protocols" },
        { 200, "OK" },
        { 204, "No Content" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 421, "Misdirected Request" },
        { 422, "Unprocessable Content" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
        { 507, "Insufficient Storage" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}
