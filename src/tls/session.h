/* session.h - sets up one TLS 1.3 session. It lasts as long as the process. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

/* These two read files, and nothing from the peer. */
SSL *session_for_server(const char *certificate, const char *key, GError **error);
/* With an empty `authority`, it trusts those that the system does. */
SSL *session_for_client(const char *host, const char *authority, GError **error);

MUST_USE bool session_shake_hands(SSL *tls, int wire, GError **error);
/* What poll() must report before the call that returned `result` can go on; 0 if it never will. */
short session_wants(const SSL *tls, int result);
