#include "http/syntax.h"

static bool is_made_of(Reader text, const char *punctuation)
{
    for (uint8_t byte; reader_u8(&text, &byte);)
        if (!g_ascii_isalnum(byte) && (byte == 0 || !strchr(punctuation, byte)))
            return false;
    return true;
}

bool http_is_token(Reader text)
{
    return text.left > 0 && is_made_of(text, "!#$%&'*+-.^_`|~");
}

bool http_is_value_byte(uint8_t byte)
{
    return byte == '\t' || (byte >= ' ' && byte != 0x7f);
}

bool http_is_value(Reader text)
{
    for (uint8_t byte; reader_u8(&text, &byte);)
        if (!http_is_value_byte(byte))
            return false;
    return true;
}

Reader http_trim(Reader text)
{
    while (reader_literal(&text, " ") || reader_literal(&text, "\t"))
        continue;
    Reader rest = text;
    size_t kept = 0;
    for (uint8_t byte; reader_u8(&rest, &byte);)
        if (byte != ' ' && byte != '\t')
            kept = text.left - rest.left;
    return reader_of(text.at, kept);
}

bool http_equals_any_case(Reader text, const char *word)
{
    for (uint8_t byte; *word; word++)
        if (!reader_u8(&text, &byte) || g_ascii_tolower((char)byte) != g_ascii_tolower(*word))
            return false;
    return text.left == 0;
}

/* Some servers fold a method's case and some do not, so only capitals have one meaning. */
static bool is_method(const char *method)
{
    size_t length = strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    return length > 0 && length <= HTTP_MAX_METHOD_LENGTH && method[length] == '\0';
}

/* No user name: "a@b" is read as host a by some, and as host b by others. */
static bool is_authority(Reader text)
{
    return is_made_of(text, "-._:[]");
}

/* RFC 9112 3.2. */
static bool is_target(const char *method, const char *target)
{
    Reader text = http_text(target), rest = text, authority;
    for (uint8_t byte; reader_u8(&rest, &byte);)
        if (byte <= ' ' || byte >= 0x7f || byte == '#')
            return false;
    if (g_str_equal(method, "CONNECT"))
        return text.left > 0 && is_authority(text);
    if (reader_equals(text, "*"))
        return g_str_equal(method, "OPTIONS");
    if (reader_literal(&text, "http://") || reader_literal(&text, "https://"))
        return reader_take(&text, strcspn((const char *)text.at, "/?"), &authority) &&
               authority.left > 0 && is_authority(authority);
    return reader_literal(&text, "/");
}

static bool states_a_body(const HttpHead *head)
{
    return head->framing == HTTP_BODY_CHUNKED ||
           (head->framing == HTTP_BODY_LENGTH && head->length > 0);
}

static bool check_request(const HttpHead *head, GError **error)
{
    if (!is_method(head->method))
        return fail(error, "http.invalid", "the HTTP method is malformed");
    if (!head->target || !is_target(head->method, head->target))
        return fail(error, "http.invalid", "the HTTP request target is malformed");
    size_t hosts = http_header_count(head, "Host");
    if (hosts > 1 || (hosts == 0 && !head->version_1_0))
        return fail(error, "http.invalid", "an HTTP request needs exactly one Host header");
    if (hosts == 1 && !is_authority(http_text(http_header(head, "Host"))))
        return fail(error, "http.invalid", "the Host header is malformed");
    if (head->framing == HTTP_BODY_UNTIL_CLOSE || head->body_omitted ||
        (states_a_body(head) && g_str_equal(head->method, "CONNECT")))
        return fail(error, "http.invalid", "this HTTP request cannot have such a body");
    return true;
}

static bool check_response(const HttpHead *head, GError **error)
{
    if (head->status < 100 || head->status > 999 ||
        (head->reason && !http_is_value(http_text(head->reason))))
        return fail(error, "http.invalid", "the HTTP status line is malformed");
    if ((head->status < 200 || head->status == 204) && states_a_body(head))
        return fail(error, "http.invalid", "an HTTP %u response cannot have a body", head->status);
    return true;
}

bool http_head_check(const HttpHead *head, GError **error)
{
    for (size_t i = 0; i < head->header_count; i++) {
        Reader name = http_text(head->headers[i].name);
        if (!http_is_token(name) || !http_is_value(http_text(head->headers[i].value)))
            return fail(error, "http.invalid", "an HTTP header holds a forbidden character");
        if (http_equals_any_case(name, "Content-Length") ||
            http_equals_any_case(name, "Transfer-Encoding"))
            return fail(error, "http.invalid", "an HTTP message's framing is stated twice");
    }
    if (head->version_1_0 && head->framing == HTTP_BODY_CHUNKED)
        return fail(error, "http.invalid", "HTTP/1.0 has no chunked bodies");
    return head->method ? check_request(head, error) : check_response(head, error);
}
