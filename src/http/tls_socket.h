/* tls_socket.h - the API over TLS. For each connection, on either side, a confined kosa8-tls speaks
 * TLS to the peer and leaves a plain socket to the process that started it. */
#pragma once

#include "base/child.h"

/* The daemon's. A variable with KEY in its name would be dropped as a secret. */
#define TLS_LISTEN_VARIABLE "KOSA8_TLS_LISTEN"
#define TLS_CERTIFICATE_VARIABLE "KOSA8_TLS_CERT"
#define TLS_PRIVATE_VARIABLE "KOSA8_TLS_PRIVATE"
/* The CLI's: the only authority that it then trusts. */
#define TLS_AUTHORITY_VARIABLE "KOSA8_HOST_CA"

#define TLS_SOCKET_HANDSHAKE_MS 10000
/* For the peer to read what is left, once the plain socket has closed. */
#define TLS_SOCKET_LINGER_MS 300000

/* What kosa8-tls inherits. On the last it sends one message: {}, or an error as the API has it. */
enum {
    TLS_WIRE_FD = 3,
    TLS_PLAIN_FD,
    TLS_REPORT_FD,
};

/* Whether an address is meant for these functions, and not for those of shared_socket.h. */
bool tls_socket_is_address(const char *text);
/* [tls://]HOST:PORT. The caller frees *ret_host, which has no brackets. */
MUST_USE bool tls_socket_parse(const char *text, char **ret_host, uint16_t *ret_port,
                               GError **error);

/* Whether kosa8-tls can use these PEM files. */
MUST_USE bool tls_socket_check(const char *certificate, const char *key, GError **error);
/* Shakes hands on `wire`, an accepted TCP connection, which it borrows. *ret_plain is the caller's
 * to close. */
Child *tls_socket_accept(int wire, const char *certificate, const char *key, int *ret_plain,
                         GError **error);
/* A plain socket to a daemon whose certificate has been verified, or -1. */
int tls_socket_connect(const char *text, GError **error);
