/* tls.h - both ends of the broker's TLS. Nothing is loaded until a connection needs it. */
#pragma once

#include "broker/refusal.h"
#include "broker/stream.h"
#include "egress/settings.h"

#define TLS_HANDSHAKE_MS 30000

/* Verifies the server as `name`, by the system's roots and those in the settings. */
Refusal tls_connect(Stream *stream, const EgressSettings *settings, const char *name);
/* Answers the guest as `name`, with a certificate from the sandbox's CA. */
MUST_USE bool tls_accept(Stream *stream, const EgressSettings *settings, const char *name);
