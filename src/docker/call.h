/* call.h - one request of the Docker API, and the ways to answer it. */
#pragma once

#include "http/client.h"
#include "http/connection.h"

/* The second number of the API's version, which always starts with "1.". */
#define DOCKER_API_OLDEST 24
#define DOCKER_API_NEWEST 47

typedef struct {
    ApiClient api; /* the native API, as this caller */
    HttpConnection *connection;
    HttpSocket *socket;
    const HttpHead *head;
    unsigned version;
    const char *name; /* what the route's * stands for, decoded */
    json_t *query;    /* each key has an array of strings */
    json_t *body;     /* an object, unless the route reads the body itself */

    bool answered;
    bool streaming; /* a chunked body is open */
    bool progress;  /* and it is JSON messages, of which an error can be the last */
    bool hijacked;
} Call;

/* It answers, unless it fails. */
typedef bool Endpoint(Call *call, GError **error);

/* Splits "/v1.44/a/b?c=d". Without a version it is the newest. The caller frees both results. */
MUST_USE bool call_parse_target(const char *target, unsigned *ret_version, char **ret_path,
                                json_t **ret_query, GError **error);

/* NULL if it is absent or empty. */
const char *call_text(const Call *call, const char *key);
bool call_flag(const Call *call, const char *key);
/* These leave *ret alone if it is absent. */
MUST_USE bool call_number(const Call *call, const char *key, int64_t *ret, GError **error);
MUST_USE bool call_time(const Call *call, const char *key, int64_t *ret_us, GError **error);
/* A parameter that holds JSON; an empty object if it is absent. */
json_t *call_json(const Call *call, const char *key, GError **error);
/* Fails, naming it, if any of these parameters asks for something. */
MUST_USE bool call_refuse(const Call *call, const char *const *keys, GError **error);

/* Each takes its JSON, and fails if that is NULL, for then `error` has been set. */
MUST_USE bool call_answer(Call *call, unsigned status, json_t *body, GError **error);
/* 204, dropping a native call's result. */
MUST_USE bool call_answer_done(Call *call, json_t *result, GError **error);
MUST_USE bool call_answer_empty(Call *call, unsigned status, GError **error);
void call_answer_error(Call *call, const GError *failure);

/* For an answer with headers of its own. A NULL `type` leaves that header out. */
HttpHead *call_new_head(unsigned status, const char *type);
MUST_USE bool call_answer_with(Call *call, HttpHead *head, const char *text, GError **error);
MUST_USE bool call_stream_with(Call *call, HttpHead *head, GError **error);
/* Answers 200 with a chunked body, unless it has already. */
MUST_USE bool call_stream(Call *call, const char *type, GError **error);
/* Answers so that the socket carries raw bytes from now on. */
MUST_USE bool call_hijack(Call *call, bool tty, GError **error);
const char *call_output_type(const Call *call, bool tty);

/* To a stream or a hijacked socket. These two are an ApiSink and an ApiSource. */
MUST_USE bool call_write(void *call, const void *bytes, size_t size, GError **error);
MUST_USE ssize_t call_read_body(void *call, void *bytes, size_t capacity, GError **error);
/* One line of a stream of JSON, which this starts if need be. Takes `message`. */
MUST_USE bool call_send(Call *call, json_t *message, GError **error);
/* The same, for a stream that can end with an error. */
MUST_USE bool call_report(Call *call, json_t *message, GError **error);

/* A native call to `format`, in which %s is `name`. Takes `args`, which may be NULL. */
json_t *call_native(const Call *call, const char *method, const char *format, const char *name,
                    json_t *args, GError **error);
/* The array under `key` in the answer to GET `path`. */
json_t *call_native_list(const Call *call, const char *path, const char *key, GError **error);
/* DELETEs one thing for a prune. One that is in use, or gone already, is no failure. */
MUST_USE bool call_prune(const Call *call, const char *format, const char *name, bool *ret_removed,
                         GError **error);
