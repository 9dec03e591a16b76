/* relay.h - carries bytes both ways between a TLS session and a plain socket, in fixed memory. */
#pragma once

#include <openssl/ssl.h>

/* The API has no half-closed connections, so the end of either side ends both, once what that side
 * sent has been delivered. */
void relay_run(SSL *tls, int plain);
