/* acceptor.h - a TCP listener that serves each connection in a thread of its own. */
#pragma once

#include "base/error.h"

/* `host` is an IP address. *port may be 0, and becomes the one that is bound. Returns the socket,
 * or -1. */
int acceptor_listen(const char *host, uint16_t *port, GError **error);

/* Borrows `fd`, which does not block. */
typedef void AcceptorVisit(void *context, int fd);
/* A connection beyond `limit` at once is closed. */
G_NORETURN void acceptor_serve(int listener, int limit, AcceptorVisit *visit, void *context);
