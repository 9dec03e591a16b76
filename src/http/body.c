#include "http/body.h"

#include "http/syntax.h"

/* What the next byte should be. RFC 9112 7.1. */
typedef enum {
    AT_DATA,
    AT_DATA_CR,
    AT_DATA_LF,
    AT_SIZE_START,
    AT_SIZE,
    AT_EXTENSION,
    AT_SIZE_LF,
    AT_TRAILER_START,
    AT_TRAILER_NAME,
    AT_TRAILER_VALUE,
    AT_TRAILER_LF,
    AT_LAST_LF,
    AT_END,
    AT_ERROR,
} State;

HttpBody http_body_of(const HttpHead *head)
{
    HttpBody body = { .framing = head->body_omitted ? HTTP_BODY_NONE : head->framing };
    if (body.framing == HTTP_BODY_CHUNKED) {
        body.state = AT_SIZE_START;
        return body;
    }
    if (body.framing != HTTP_BODY_NONE)
        body.left = body.framing == HTTP_BODY_LENGTH ? head->length : UINT64_MAX;
    body.state = body.left > 0 ? AT_DATA : AT_END;
    return body;
}

static State after_size_byte(HttpBody *body, uint8_t byte)
{
    if (g_ascii_isxdigit(byte) && body->left <= INT64_MAX / 16) {
        body->left = body->left * 16 + (uint64_t)g_ascii_xdigit_value((char)byte);
        return AT_SIZE;
    }
    if (body->state == AT_SIZE_START)
        return AT_ERROR;
    if (byte == ';')
        return AT_EXTENSION;
    return byte == '\r' ? AT_SIZE_LF : AT_ERROR;
}

static State expect(uint8_t byte, uint8_t wanted, State next)
{
    return byte == wanted ? next : AT_ERROR;
}

static State after_byte(HttpBody *body, uint8_t byte)
{
    bool is_token = http_is_token(reader_of(&byte, 1));
    switch (body->state) {
    case AT_DATA_CR:
        return expect(byte, '\r', AT_DATA_LF);
    case AT_DATA_LF:
        body->counted = 0;
        return expect(byte, '\n', AT_SIZE_START);
    case AT_SIZE_START:
    case AT_SIZE:
        return after_size_byte(body, byte);
    case AT_EXTENSION:
        return http_is_value_byte(byte) ? AT_EXTENSION : expect(byte, '\r', AT_SIZE_LF);
    case AT_SIZE_LF:
        body->counted = 0;
        return expect(byte, '\n', body->left > 0 ? AT_DATA : AT_TRAILER_START);
    case AT_TRAILER_START:
        return is_token ? AT_TRAILER_NAME : expect(byte, '\r', AT_LAST_LF);
    case AT_TRAILER_NAME:
        return is_token ? AT_TRAILER_NAME : expect(byte, ':', AT_TRAILER_VALUE);
    case AT_TRAILER_VALUE:
        return http_is_value_byte(byte) ? AT_TRAILER_VALUE : expect(byte, '\r', AT_TRAILER_LF);
    case AT_TRAILER_LF:
        return expect(byte, '\n', AT_TRAILER_START);
    case AT_LAST_LF:
        return expect(byte, '\n', AT_END);
    default:
        return AT_ERROR;
    }
}

bool http_body_take(HttpBody *body, Reader *input, size_t max, Reader *ret_data, GError **error)
{
    for (uint8_t byte; body->state != AT_DATA && body->state < AT_END && reader_u8(input, &byte);) {
        size_t limit =
            body->state >= AT_TRAILER_START ? HTTP_MAX_TRAILER_SIZE : HTTP_MAX_CHUNK_LINE;
        if (++body->counted > limit) {
            body->state = AT_ERROR;
            return fail(error, "http.too_large", "an HTTP chunk line or trailer is too long");
        }
        body->state = after_byte(body, byte);
    }

    size_t size = MIN(MIN(max, input->left), http_body_plain_bytes(body));
    if (body->state == AT_ERROR || !reader_take(input, size, ret_data))
        return fail(error, "http.invalid", "an HTTP chunk is malformed");
    if (size > 0 && body->framing != HTTP_BODY_UNTIL_CLOSE) {
        body->left -= size;
        if (body->left == 0)
            body->state = body->framing == HTTP_BODY_CHUNKED ? AT_DATA_CR : AT_END;
    }
    return true;
}

uint64_t http_body_plain_bytes(const HttpBody *body)
{
    return body->state == AT_DATA ? body->left : 0;
}

bool http_body_ended(const HttpBody *body)
{
    return body->state == AT_END;
}
