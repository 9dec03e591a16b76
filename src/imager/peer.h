/* peer.h - where a registry may send us, by a redirect or to fetch a token. No I/O. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

typedef enum {
    PEER_ELSEWHERE,
    PEER_THIS_HOST, /* only if the registry is there too */
    PEER_FORBIDDEN, /* link-local, cloud metadata, and what is no host's address */
} PeerClass;

PeerClass peer_class(const struct sockaddr *address);
/* Whether HOST[:PORT] may be spoken to without TLS: it is this host's loopback, or is in `listed`,
 * which is separated by commas and may be NULL. */
bool peer_may_lack_tls(const char *registry, const char *listed);
