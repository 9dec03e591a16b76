/* request.h - one API request, as a handler sees it once the gate has let it through. */
#pragma once

#include "govern/caller.h"
#include "http/connection.h"
#include "sandbox/engine.h"

typedef struct Service Service;

typedef struct {
    Engine *engine;
    const Service *service; /* for service_client() */
    const Caller *caller;
    const json_t *grant; /* an agent's, for govern/grant.h */

    const char *name; /* the route's {name}, decoded, or NULL */
    const char *item; /* the route's {item}, likewise */
    json_t *args;     /* an object: the JSON body or, where the body is raw or absent, the query */

    const char *subject; /* from the route table, for a handler that serves several routes */

    const HttpHead *head;
    HttpConnection *connection; /* a raw body is still unread: see http_read_body_into() */
    HttpSocket *socket;
    bool answered, upgraded;
} Request;

/* For routes that need more than an Operation. The result, a new reference, is sent as the answer
 * unless the handler has begun its own; then the audit log gets it as the outcome. */
typedef json_t *Handler(Request *request, GError **error);

/* Answers 200 with these bytes. */
MUST_USE bool request_answer_bytes(Request *request, const void *bytes, size_t size,
                                   GError **error);
/* The same, with that Content-Type. */
MUST_USE bool request_answer_typed(Request *request, const char *type, const void *bytes,
                                   size_t size, GError **error);
/* Answers 200 with a chunked body, for http_write_body(). It is ended if the handler succeeds, and
 * visibly cut if it fails. */
MUST_USE bool request_answer_stream(Request *request, GError **error);
/* Answers 101. From then on request->socket->fd, which blocks, is the handler's to use but not to
 * close. */
MUST_USE bool request_upgrade(Request *request, GError **error);

/* For the server: the two ways to answer with JSON. An error also ends the connection. */
MUST_USE bool request_answer_json(Request *request, const json_t *result, GError **error);
void request_answer_error(Request *request, const GError *failure);
