/* network.h - a sandbox's way out: its egress policy, its secrets and its two helpers. */
#pragma once

#include "audit/log.h"
#include "channel/channel.h"

/* Lives as long as its sandbox, across rewinds and stops. Any thread may use it. */
typedef struct Network Network;
/* One kosa8-net and one kosa8-broker, which serve one machine. */
typedef struct NetworkLink NetworkLink;

/* Checks the "network" of a create request (NULL for the default), and mints its placeholders and
 * CA. The result is what gets stored, and what a lineage shares. It holds no secret's value. */
json_t *network_settle(const json_t *requested, GError **error);

Network *network_new(const json_t *settings, const char *sandbox, AuditLog *audit, GError **error);
void network_free(Network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)

/* Each returns a new reference: the settings to store, with live changes; what `inspect` shows,
 * with "placeholders" and "missing_secrets"; the variables that commands in the guest get. */
json_t *network_settings(Network *network);
json_t *network_describe(Network *network);
json_t *network_environment(Network *network);

/* Both return how many secrets there were. */
unsigned network_copy_secrets(Network *to, Network *from);
unsigned network_drop_secrets(Network *network);

/* Gives a new guest what it needs, such as the CA. Does nothing if that is nothing. */
MUST_USE bool network_prepare_guest(Network *network, Channel *channel, GError **error);

/* Starts the helpers without waiting for them; they deny everything until attached.
 * *ret_frames_fd is for QEMU: a stream of Ethernet frames, each after a 4-byte length. */
NetworkLink *network_link_start(int *ret_frames_fd, GError **error);
/* Ends the helpers, and detaches them from their network. */
void network_link_free(NetworkLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NetworkLink, network_link_free)

/* During a rewind, a network has two links for a moment. It outlives them. */
MUST_USE bool network_attach(Network *network, NetworkLink *link, GError **error);
