/* shared_socket.h - the socket through which other users reach a shared server. */
#pragma once

#include "base/error.h"

/* The daemon listens at the first, and the CLI connects to the second. */
#define SHARED_LISTEN_VARIABLE "KOSA8_LISTEN"
#define SHARED_HOST_VARIABLE "KOSA8_HOST"

/* `text` is unix://PATH, or an absolute path. Only root and the daemon's user may be able to
 * write to its folder, or anyone could stand in for the daemon. Each returns a socket, or -1. */
int shared_socket_listen(const char *text, GError **error);
int shared_socket_connect(const char *text, GError **error);
void shared_socket_remove(const char *text);
