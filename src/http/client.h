/* client.h - calls to the daemon's API, over whatever reaches it.
 *
 * Each call has its own connection, so any thread may make one. The daemon's errors arrive with
 * their own code and fix. */
#pragma once

#include "base/json.h"

typedef struct {
    /* A connected, blocking socket, or -1. */
    int (*connect)(void *context, GError **error);
    /* Optional: takes each of a result's "notices", which are otherwise left in it. */
    void (*notify)(void *context, const char *notice);
    void *context;
    const char *token;         /* an agent's, or NULL */
    const char *agent;         /* without a token: act as the agent of this name, with no grant */
    const char *approval;      /* the ID of one to spend, or NULL */
    const char *registry_auth; /* credentials for a pull or a push, or NULL */
    const char *snapshot_key;  /* for a snapshot's, in hex; or NULL */
} ApiClient;

/* Like printf, but the only conversion is %s, which is percent-encoded:
 * client_path("/v1/sandboxes/%s/stop", name). The caller frees it. */
char *client_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* `args` may be NULL. For GET and DELETE it is sent as the query. Returns a new reference. */
json_t *api_call(const ApiClient *client, const char *method, const char *path, const json_t *args,
                 GError **error);

/* At least one byte, 0 at the end, or -1. */
typedef ssize_t ApiSource(void *context, void *bytes, size_t capacity, GError **error);
typedef bool ApiSink(void *context, const void *bytes, size_t size, GError **error);

/* Sends a raw body and returns the JSON answer. The first makes no copy of `bytes`, so they may be
 * a secret. */
json_t *api_send_bytes(const ApiClient *client, const char *method, const char *path,
                       const void *bytes, size_t size, GError **error);
json_t *api_send_stream(const ApiClient *client, const char *method, const char *path,
                        ApiSource *source, void *context, GError **error);

/* Receives a raw body; `args` go as in api_call(). The first is a GET. */
GBytes *api_fetch_bytes(const ApiClient *client, const char *path, const json_t *args,
                        size_t max_size, GError **error);
MUST_USE bool api_fetch_stream(const ApiClient *client, const char *method, const char *path,
                               const json_t *args, ApiSink *sink, void *context, GError **error);

/* POSTs `args` to a stream route. Returns the blocking socket, at the first byte after the 101, or
 * -1. The caller closes it. */
int api_upgrade(const ApiClient *client, const char *path, const json_t *args, GError **error);
/* The same for one that only reads, and so is a GET. */
int api_watch(const ApiClient *client, const char *path, const json_t *args, GError **error);
