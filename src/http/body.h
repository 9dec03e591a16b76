/* body.h - finds a message's body in the bytes that follow its head. No I/O, constant memory. */
#pragma once

#include "http/head.h"

#define HTTP_MAX_CHUNK_LINE 1024
#define HTTP_MAX_TRAILER_SIZE 16384

typedef struct {
    HttpFraming framing;
    unsigned state;
    uint64_t left;  /* of the body, or of the current chunk */
    size_t counted; /* bytes of the current chunk line, or of the trailers */
} HttpBody;

HttpBody http_body_of(const HttpHead *head);

/* Consumes `input` up to the end of the next run of at most `max` body bytes, which *ret_data
 * points at. The run is empty if `input` ran out or the body has ended. Chunk extensions and
 * trailers are checked and dropped. */
MUST_USE bool http_body_take(HttpBody *body, Reader *input, size_t max, Reader *ret_data,
                             GError **error);
/* How many of the next bytes are certain to be body, with no framing among them. */
uint64_t http_body_plain_bytes(const HttpBody *body);
/* Never true of HTTP_BODY_UNTIL_CLOSE. */
bool http_body_ended(const HttpBody *body);
