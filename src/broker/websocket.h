/* websocket.h - masks echoes in the frames that a WebSocket server sends (RFC 6455 5). No I/O.
 *
 * A message in one frame keeps its shape. One in several frames is cut anew, since bytes may have
 * to be held back across a border. */
#pragma once

#include "broker/scrub.h"

typedef struct WebSocketFilter WebSocketFilter;
typedef bool WebSocketSink(void *context, Reader bytes);

/* Borrows `scrubber`. */
WebSocketFilter *websocket_filter_new(Scrubber *scrubber, WebSocketSink *sink, void *context);
void websocket_filter_free(WebSocketFilter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WebSocketFilter, websocket_filter_free)

/* Fails if the sink does, or if a frame is masked, compressed or malformed. */
MUST_USE bool websocket_filter_feed(WebSocketFilter *filter, Reader bytes);
