/* fabric.h - passes messages among one network's ports. It reads only their first four bytes. */
#pragma once

#include <glib.h>

#include "egress/lan.h"

/* What waits for a member that is slow or paused, and for all of them. More is dropped. */
#define FABRIC_MAX_QUEUED_EACH (4 << 20)
#define FABRIC_MAX_QUEUED (64 << 20)

typedef struct Fabric Fabric;

/* Borrows `control`, the daemon's line. */
Fabric *fabric_new(int control);
void fabric_free(Fabric *fabric);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fabric, fabric_free)

/* Waits for something to do, and does it. False once the daemon has gone. */
bool fabric_turn(Fabric *fabric);
