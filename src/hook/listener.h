/* listener.h - accepts connections, and serves gRPC on each in a thread of its own. */
#pragma once

#include "hook/grpc.h"

typedef struct Listener Listener;

/* `address` is HOST:PORT. Without a certificate there is no TLS. It lasts as long as the process.
 */
Listener *listener_open(const char *address, const char *certificate, const char *key,
                        GError **error);
/* As bound, so with the port that 0 became. */
const char *listener_address(const Listener *listener);
G_NORETURN void listener_serve(Listener *listener, const GrpcHandlers *handlers);
