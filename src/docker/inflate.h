/* inflate.h - an archive that a client sends, which may be gzipped. */
#pragma once

#include "http/client.h"

/* Copies all of the source to the sink, in constant memory, inflating it if it is gzip. */
MUST_USE bool inflate_copy(ApiSource *source, void *from, ApiSink *sink, void *to, GError **error);
