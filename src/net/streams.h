/* streams.h - carries admitted TCP between the guest's segments and the broker's streams, with
 * libslirp. There is one of these in a process, whose socket() must be streams_claim_socket(). */
#pragma once

#include "net/cable.h"
#include "net/flows.h"
#include "net/watch.h"

typedef struct Streams Streams;

/* Borrows both. */
Streams *streams_new(Flows *flows, Cable *cable);
void streams_free(Streams *streams);

/* The stream that streams_open() is handing to libslirp; -1 at any other time. */
int streams_claim_socket(void);

/* Takes `fd`, and completes the guest's handshake. The flow is removed when the stream ends. */
void streams_open(Streams *streams, Flow *flow, int fd);
void streams_pass(Streams *streams, Flow *flow, const Packet *segment);
/* Ends an open flow without a word to the guest. The flow may be removed at once. */
void streams_abandon(Streams *streams, Flow *flow);
/* The same, with a reset to the guest. */
void streams_reset(Streams *streams, Flow *flow);

void streams_watch(Streams *streams, Watch *watch);
void streams_serve(Streams *streams, Watch *watch);
