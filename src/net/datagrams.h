/* datagrams.h - carries admitted UDP between the guest and the broker. libslirp never sees it. */
#pragma once

#include "net/cable.h"
#include "net/flows.h"
#include "net/watch.h"

#define DATAGRAMS_IDLE_MS 60000
#define DATAGRAMS_MAX_WAITING 8 /* for each held flow */

/* Takes `fd`, and sends what was waiting. */
void datagrams_open(Flow *flow, int fd);
void datagrams_pass(Flow *flow, Reader payload);
void datagrams_close(Flows *flows, Flow *flow);

void datagrams_watch(Flows *flows, Watch *watch);
void datagrams_serve(Flows *flows, Cable *cable, const Watch *watch);
