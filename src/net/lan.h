/* lan.h - this sandbox's places in networks, and its traffic with their other members.
 *
 * Every guest has the same address, so that a snapshot can wake anywhere. Its address in a network
 * exists only outside it. Nothing that comes from a member goes anywhere but to the guest. */
#pragma once

#include "egress/lan.h"
#include "net/cable.h"
#include "net/watch.h"

typedef struct Lan Lan;

/* Borrows both. `line` is the daemon's, and must not block; with -1 it never joins a network. */
Lan *lan_new(int line, Cable *cable);
void lan_free(Lan *lan);

/* False, having done nothing, unless the frame is for an address in one of its networks. */
bool lan_take_frame(Lan *lan, Reader frame);
/* The running members with this normalised name. The guest itself is given its own address. */
size_t lan_resolve(const Lan *lan, const char *name, uint32_t ret[static EGRESS_MAX_ANSWERS]);

/* The daemon is heard even while no frame may be made. */
void lan_watch(Lan *lan, Watch *watch, bool flowing);
void lan_serve(Lan *lan, const Watch *watch);
