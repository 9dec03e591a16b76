/* grpc.h - the server's side of one gRPC connection, over nghttp2. No I/O of its own. */
#pragma once

#include "base/error.h"

/* The most that OpenShell sends. */
#define GRPC_MAX_MESSAGE_SIZE 4494336

typedef struct {
    /* Called once a call's headers are in, before any of its body is kept. Returns what `answer`
     * gets, or NULL to refuse. `authorization` may be NULL. */
    void *(*begin)(void *service, const char *path, const char *authorization, GError **error);
    /* Appends the encoded answer to one message and sets *ret_answered, or leaves both alone. */
    bool (*answer)(void *call, Reader message, GByteArray *reply, bool *ret_answered,
                   GError **error);
    void (*end)(void *call);
    void *service;
} GrpcHandlers;

/* A handler's error becomes a status by its code: "token.*" 16, "*.denied" 7, "*.not_found" 12,
 * "*.invalid" 3, "*.too_large" 8, "*.incompatible" 9, and any other 13. */
typedef struct GrpcConnection GrpcConnection;

/* Borrows `handlers`. */
GrpcConnection *grpc_connection_new(const GrpcHandlers *handlers);
void grpc_connection_free(GrpcConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GrpcConnection, grpc_connection_free)

/* Takes what the peer sent, and appends what is to be sent to it. False once the connection is
 * over, when `output` may still hold a farewell. */
bool grpc_connection_feed(GrpcConnection *connection, Reader input, GByteArray *output);
/* Whether any call on it has got past `begin`. */
bool grpc_connection_is_known(const GrpcConnection *connection);
