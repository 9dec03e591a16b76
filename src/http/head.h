/* head.h - the start line and headers of an HTTP/1.1 message. No I/O.
 *
 * Content-Length and Transfer-Encoding are never among `headers`: parsing turns them into
 * `framing`, and writing makes them again from it, so the two cannot disagree.
 * Errors are "http.invalid" and "http.too_large", and never quote the message. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

#define HTTP_MAX_HEAD_SIZE 65536
#define HTTP_MAX_HEADERS 200

typedef enum {
    HTTP_BODY_NONE,
    HTTP_BODY_LENGTH,
    HTTP_BODY_CHUNKED,
    HTTP_BODY_UNTIL_CLOSE, /* responses only */
} HttpFraming;

typedef struct {
    const char *name, *value;
} HttpHeader;

/* Each string lives in `storage`, or is borrowed if the caller assigns it: that is how a secret
 * goes out without a copy. Writing checks every field again. */
typedef struct {
    const char *method, *target; /* a request's; NULL in a response */
    unsigned status;
    const char *reason; /* NULL for the usual one */
    bool version_1_0;
    HttpFraming framing;
    uint64_t length;   /* for HTTP_BODY_LENGTH */
    bool body_omitted; /* a 304, or an answer to HEAD: `framing` is stated but no body follows */
    HttpHeader headers[HTTP_MAX_HEADERS];
    size_t header_count;
    size_t stored;
    char storage[HTTP_MAX_HEAD_SIZE];
} HttpHead;

/* Both copy their arguments. */
HttpHead *http_head_new_request(const char *method, const char *target);
HttpHead *http_head_new_response(unsigned status);
/* Wipes it. */
void http_head_free(HttpHead *head);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpHead, http_head_free)

/* The size of the head that starts `bytes`, with its blank line, or 0 if it has not ended. */
size_t http_head_size(Reader bytes);
/* `bytes` is one whole head. An HTTP/1.1 request has exactly one Host. */
HttpHead *http_parse_request(Reader bytes, GError **error);
/* `method` is that of the request which this answers. */
HttpHead *http_parse_response(Reader bytes, const char *method, GError **error);
MUST_USE bool http_head_write(const HttpHead *head, Writer *out, GError **error);

/* Names match in any case. The first value, or NULL. */
const char *http_header(const HttpHead *head, const char *name);
size_t http_header_count(const HttpHead *head, const char *name);
/* Whether any header of that name lists `token`, as in "Connection: keep-alive, Upgrade". */
bool http_header_has_token(const HttpHead *head, const char *name, const char *token);
/* Both copy their arguments. Setting removes every other header of that name. */
MUST_USE bool http_header_add(HttpHead *head, const char *name, const char *value, GError **error);
MUST_USE bool http_header_set(HttpHead *head, const char *name, const char *value, GError **error);
void http_header_remove(HttpHead *head, const char *name);

/* For a proxy: removes Connection, the headers that it names (but never Host), Keep-Alive,
 * Proxy-Connection, Proxy-Authorization, Proxy-Authenticate, TE, Trailer and Upgrade. */
void http_remove_hop_headers(HttpHead *head);
/* Whether the sender will use the connection for another message. */
bool http_keeps_alive(const HttpHead *head);
/* The Upgrade header if Connection lists it too, or NULL. */
const char *http_upgrade(const HttpHead *head);
const char *http_reason(unsigned status);
