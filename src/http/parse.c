/* parse.c - reads a head (RFC 9112). Whatever two parsers could read differently is refused. */
#include "http/head.h"
#include "http/syntax.h"

#define MAX_LENGTH_DIGITS 18

size_t http_head_size(Reader bytes)
{
    /* A bare LF ends it too, so that its sender is refused and not left waiting. */
    Reader rest = bytes, line;
    while (reader_until(&rest, '\n', &line))
        if (reader_literal(&rest, "\r\n") || reader_literal(&rest, "\n"))
            return bytes.left - rest.left;
    return 0;
}

static bool take_line(Reader *bytes, Reader *ret)
{
    return reader_until(bytes, '\r', ret) && reader_literal(bytes, "\n");
}

static bool take_version(Reader *line, HttpHead *head)
{
    head->version_1_0 = reader_literal(line, "HTTP/1.0");
    return head->version_1_0 || reader_literal(line, "HTTP/1.1");
}

static bool parse_decimal(Reader text, uint64_t *ret)
{
    if (text.left == 0 || text.left > MAX_LENGTH_DIGITS)
        return false;
    uint64_t value = 0;
    for (uint8_t byte; reader_u8(&text, &byte);) {
        if (!g_ascii_isdigit(byte))
            return false;
        value = value * 10 + (byte - '0');
    }
    *ret = value;
    return true;
}

static bool set_framing(HttpHead *head, HttpFraming framing, Reader value, GError **error)
{
    if (head->framing != HTTP_BODY_NONE)
        return fail(error, "http.invalid", "an HTTP message's framing is stated twice");
    if (framing == HTTP_BODY_LENGTH && !parse_decimal(value, &head->length))
        return fail(error, "http.invalid", "the Content-Length header is malformed");
    if (framing == HTTP_BODY_CHUNKED && !http_equals_any_case(value, "chunked"))
        return fail(error, "http.invalid", "the only Transfer-Encoding accepted is chunked");
    head->framing = framing;
    return true;
}

static bool parse_header(HttpHead *head, Reader line, GError **error)
{
    Reader name;
    if (!reader_until(&line, ':', &name))
        return fail(error, "http.invalid", "an HTTP header has no colon");
    Reader value = http_trim(line);
    if (http_equals_any_case(name, "Content-Length"))
        return set_framing(head, HTTP_BODY_LENGTH, value, error);
    if (http_equals_any_case(name, "Transfer-Encoding"))
        return set_framing(head, HTTP_BODY_CHUNKED, value, error);
    if (head->header_count == HTTP_MAX_HEADERS)
        return fail(error, "http.too_large", "an HTTP message has more than %d headers",
                    HTTP_MAX_HEADERS);

    HttpHeader header = { http_head_store(head, name), http_head_store(head, value) };
    if (!header.name || !header.value)
        return fail(error, "http.invalid", "an HTTP header holds a forbidden character");
    head->headers[head->header_count++] = header;
    return true;
}

static bool parse_request_line(HttpHead *head, Reader line)
{
    Reader method, target;
    if (!reader_until(&line, ' ', &method) || !reader_until(&line, ' ', &target) ||
        !take_version(&line, head) || line.left > 0)
        return false;
    head->method = http_head_store(head, method);
    head->target = http_head_store(head, target);
    return head->method && head->target;
}

static bool parse_status_line(HttpHead *head, Reader line)
{
    Reader digits;
    uint64_t status;
    if (!take_version(&line, head) || !reader_literal(&line, " ") ||
        !reader_take(&line, 3, &digits) || !parse_decimal(digits, &status) ||
        (line.left > 0 && !reader_literal(&line, " ")))
        return false;
    head->status = (unsigned)status;
    head->reason = http_head_store(head, line);
    return head->reason != NULL;
}

static HttpHead *parse_head(Reader bytes, bool (*parse_first_line)(HttpHead *, Reader),
                            GError **error)
{
    if (bytes.left > HTTP_MAX_HEAD_SIZE)
        return fail_null(error, "http.too_large", "an HTTP head is over %d bytes",
                         HTTP_MAX_HEAD_SIZE);
    g_autoptr(HttpHead) head = http_head_new();
    Reader line;
    if (!take_line(&bytes, &line) || !parse_first_line(head, line))
        return fail_null(error, "http.invalid", "the first line is not HTTP/1.1");
    while (!reader_equals(bytes, "\r\n")) {
        if (!take_line(&bytes, &line))
            return fail_null(error, "http.invalid", "an HTTP line does not end in CRLF");
        if (!parse_header(head, line, error))
            return NULL;
    }
    return http_head_check(head, error) ? g_steal_pointer(&head) : NULL;
}

HttpHead *http_parse_request(Reader bytes, GError **error)
{
    return parse_head(bytes, parse_request_line, error);
}

/* RFC 9112 6.3. */
HttpHead *http_parse_response(Reader bytes, const char *method, GError **error)
{
    HttpHead *head = parse_head(bytes, parse_status_line, error);
    if (!head)
        return NULL;
    if (head->status < 200 || head->status == 204 ||
        (head->status < 300 && g_str_equal(method, "CONNECT")))
        head->framing = HTTP_BODY_NONE;
    else if (head->status == 304 || g_str_equal(method, "HEAD"))
        head->body_omitted = true;
    else if (head->framing == HTTP_BODY_NONE)
        head->framing = HTTP_BODY_UNTIL_CLOSE;
    return head;
}
