/* resolver.h - answers the guest's DNS, over UDP and TCP. For a name that the policy allows, and
 * only then, it asks the broker. */
#pragma once

#include "net/cable.h"
#include "net/guard.h"
#include "net/lan.h"
#include "net/uplink.h"

typedef struct Resolver Resolver;

/* Borrows all three. */
Resolver *resolver_new(Guard *guard, const Lan *lan, Cable *cable, Uplink *uplink);
void resolver_free(Resolver *resolver);

void resolver_take_datagram(Resolver *resolver, const Packet *packet);
/* A stream on which queries are answered, or -1. The caller owns it. */
int resolver_open_stream(Resolver *resolver);
void resolver_take_answer(Resolver *resolver, const LinkMessage *resolved);

void resolver_watch(Resolver *resolver, Watch *watch);
void resolver_serve(Resolver *resolver, const Watch *watch);
