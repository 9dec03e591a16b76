/* server.h - accepts connections, and gives each a thread. */
#pragma once

#include "daemon/serve.h"

typedef struct Server Server;

/* Borrows `service`. The server lasts as long as the process. */
Server *server_new(const Service *service);
/* Call when `listener` is readable. */
void server_accept(Server *server, int listener, Face face);
/* Waits for the connections that are still being served, but not for long. */
void server_drain(Server *server);
