/* client.h - calls to the daemon, which starts on demand.
 *
 * These are the calls of http/client.h. A result's "notices" are printed on standard error and
 * removed. */
#pragma once

#include "http/client.h"

/* `args` may be NULL. For GET and DELETE it is sent as the query. Returns a new reference. */
json_t *client_call(const char *method, const char *path, const json_t *args, GError **error);
/* The same, on /v1/sandboxes/NAME followed by `suffix`, such as "/stop" or "". */
json_t *client_call_sandbox(const char *method, const char *name, const char *suffix,
                            const json_t *args, GError **error);

/* Sends a raw body and returns the JSON answer. The first makes no copy of `bytes`, so they may be
 * a secret; the second streams `fd` to its end. */
json_t *client_send_bytes(const char *method, const char *path, const void *bytes, size_t size,
                          GError **error);
json_t *client_send_file(const char *method, const char *path, int fd, GError **error);

/* GETs a raw body. `args` may be NULL. The second streams it to `fd`. */
GBytes *client_fetch_bytes(const char *path, const json_t *args, size_t max_size, GError **error);
MUST_USE bool client_fetch_file(const char *path, const json_t *args, int fd, GError **error);
MUST_USE bool client_fetch_file_by(const char *method, const char *path, const json_t *args, int fd,
                                   GError **error);
MUST_USE bool client_fetch_stream(const char *path, const json_t *args, ApiSink *sink,
                                  void *context, GError **error);

/* POSTs `args` to a stream route. Returns the blocking socket, at the first byte after the 101, or
 * -1. The caller closes it. */
int client_upgrade(const char *path, const json_t *args, GError **error);

/* $KOSA8_TOKEN, which makes every call an agent's; or NULL. */
const char *client_token(void);

/* An ApiClient's `connect`. Under KOSA8_OFFLINE, it refuses a daemon that is not. */
int client_connect(void *unused, GError **error);

/* For one call that none of the above can make. */
MUST_USE bool client_prepare(ApiClient *ret, const char *method, const char *path,
                             const json_t *args, GError **error);
