/* tunnel.h - carries bytes both ways until both sides have finished. */
#pragma once

#include "broker/scrub.h"
#include "broker/session.h"

/* If either side fails, the other sees a reset. With `echoes`, the upstream speaks WebSocket, and
 * those strings are masked in its frames. */
void tunnel_run(Session *session, Stream *upstream, Scrubber *echoes);
/* The same for a UDP socket, until kosa8-net closes the session. */
void tunnel_run_datagrams(Session *session, int upstream);
