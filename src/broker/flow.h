/* flow.h - takes a connection from kosa8-net's request to its end, judging it anew. */
#pragma once

#include "egress/link.h"

/* Answers a LINK_OPEN, in a thread of its own. */
void flow_open(const LinkMessage *request);
