/* reply.h - passes an upstream's answer to the guest, without any echo of a secret. */
#pragma once

#include "broker/scrub.h"
#include "http/connection.h"

/* Removes echoes from the head, and says whether the body must be inflated to be checked. Fails if
 * its encoding would hide an echo. */
MUST_USE bool reply_prepare(HttpHead *head, const Scrubber *echoes, bool *ret_inflate);
/* Streams the body, and ends it only if it was whole. */
MUST_USE bool reply_relay_body(HttpConnection *from, HttpConnection *to, Scrubber *echoes,
                               bool inflate);
