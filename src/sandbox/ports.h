/* ports.h - a sandbox's TCP ports, published on the host's loopback. Any thread may use them.
 *
 * Connections travel over the control channel, so they reach servers on the guest's own loopback
 * and owe nothing to the egress policy. A rewind ends them, and keeps the listeners. */
#pragma once

#include "sandbox/sandbox.h"

#define PORTS_MAX_PUBLISHED 64
#define PORTS_MAX_CONNECTIONS 128 /* of one sandbox at once; more wait to be accepted */

typedef struct Ports Ports;

/* From the "ports" of a create request or a stored record, or NULL: [{host, guest, automatic?}].
 * Host port 0 picks a free one. Listens on nothing yet. */
Ports *ports_new(const json_t *wanted, GError **error);
void ports_free(Ports *ports);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ports, ports_free)

/* Listens on all of them or on none: call it before starting the machine, so that a busy port
 * ("port.conflict") costs nothing. Holds a reference to `sandbox` until ports_close(). Does nothing
 * if it is listening already. */
MUST_USE bool ports_listen(Ports *ports, Sandbox *sandbox, GError **error);
/* Frees the host's ports and ends their connections. Takes no lock of the sandbox, and the caller
 * must hold a reference to it. */
void ports_close(Ports *ports);

/* A new array, both to store and to show. */
json_t *ports_describe(Ports *ports);

/* As long as the handle lasts. */
Ports *sandbox_ports_of(const Sandbox *sandbox);

/* Each gives {ports: [...]}. Adding takes {ports: [...]}, all or none; removing takes {host}. */
Operation sandbox_ports, sandbox_add_port, sandbox_remove_port;
