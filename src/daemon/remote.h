/* remote.h - the TLS listener: bounds who may be connected, and gives each a kosa8-tls. */
#pragma once

#include "daemon/serve.h"

/* As the environment asks. *ret_listener is -1 if it asks for none. */
MUST_USE bool remote_listen(int *ret_listener, GError **error);
/* Serves a connection that the listener accepted, to its end, and closes it. */
void remote_serve(const Service *service, int wire);
