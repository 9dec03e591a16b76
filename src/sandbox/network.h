/* network.h - a sandbox's way out: its egress policy, its secrets and its two helpers. */
#pragma once

#include "audit/log.h"
#include "base/secret.h"
#include "channel/channel.h"
#include "sandbox/rules/desk.h"

/* Lives as long as its sandbox, across rewinds and stops. Any thread may use it. */
typedef struct Network Network;
/* One kosa8-net and one kosa8-broker, which serve one machine. */
typedef struct NetworkLink NetworkLink;

/* Checks the "network" of a create request (NULL for the default), and mints its placeholders and
 * CA. The result is what gets stored, and what a lineage shares. It holds no secret's value. */
json_t *network_settle(const json_t *requested, GError **error);
/* The same for a guest that comes from a snapshot, whose processes remember the placeholders and
 * the CA in the `inherited` settings. Nothing else is inherited. */
json_t *network_settle_from(const json_t *inherited, const json_t *requested, GError **error);

/* Both return new settings with the same placeholders, and no egress, routes, proxy or CA: one to
 * put in a snapshot that leaves this host, and one from whatever such a snapshot claims. */
json_t *network_settings_for_export(const json_t *settings);
json_t *network_settings_from_import(const json_t *hostile, GError **error);

Network *network_new(const json_t *settings, const char *sandbox, AuditLog *audit, GError **error);
/* Before it is used: marks its entries in the log as that caller's to read. */
void network_set_owner(Network *network, const char *owner);
/* The name under which its denials are logged. */
void network_rename(Network *network, const char *sandbox);
void network_free(Network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)

/* Each returns a new reference: the settings to store, with live changes; what `inspect` shows,
 * with "placeholders" and "missing_secrets"; the variables that commands in the guest get. */
json_t *network_settings(Network *network);
json_t *network_describe(Network *network);
json_t *network_environment(Network *network);

/* The policy, and the tally of what was allowed and denied, up to this moment. */
json_t *network_report(Network *network);
/* Applies the body of POST .../egress, and returns once it is in force. *ret_prepare says whether
 * the guest needs network_prepare_guest() again; if it does and is not `running`, this fails. */
MUST_USE bool network_change(Network *network, const json_t *change, bool running,
                             bool *ret_prepare, GError **error);
/* Where its calls are judged. It lasts as long as the network. */
Desk *network_desk(Network *network);
/* Returns once the terms are in force. If their rules govern a host and the guest is `running` or
 * about to, it gets a CA; *ret_prepare says whether that is new. */
MUST_USE bool network_set_terms(Network *network, Terms *terms, bool running, bool *ret_prepare,
                                GError **error);
/* Has the running helper write a pcap of all frames, of at most `limit` bytes, to a copy of `fd`.
 */
MUST_USE bool network_capture(Network *network, int fd, uint32_t limit, GError **error);

/* Sets or replaces a secret that the settings name, and returns once it is in force. */
MUST_USE bool network_set_secret(Network *network, const char *name, Secret *value, GError **error);
/* Both return how many secrets there were. A dropped secret is stored as such, and no longer counts
 * as missing: only network_set_secret() brings it back. The proxy's credentials are never dropped.
 */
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
/* The daemon's line to its kosa8-net, as egress/lan.h has it. Borrowed. */
int network_link_lan(const NetworkLink *link);
bool network_link_alive(const NetworkLink *link);
/* The process that sees every frame. */
pid_t network_link_guard(const NetworkLink *link);

/* Set once, before any machine starts. `open_door` returns the descriptor by which the broker of
 * that network reaches the MCP gateway, or -1. It must not wait. */
void network_set_door_opener(int (*open_door)(const Network *network));

/* During a rewind, a network has two links for a moment. It outlives them. */
MUST_USE bool network_attach(Network *network, NetworkLink *link, GError **error);
