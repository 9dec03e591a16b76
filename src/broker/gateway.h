/* gateway.h - the MCP gateway, for the agent in this sandbox. Any thread may call these.
 *
 * Its HTTP and JSON-RPC are read here; the daemon decides, knowing the sandbox from the line. */
#pragma once

#include "broker/session.h"

#define GATEWAY_MAX_AT_ONCE 24

/* Takes the descriptor of CONTROL_GATEWAY. */
void gateway_set_door(int door);
/* Whether this request to the broker's own address is for the gateway. */
bool gateway_is_addressed(const HttpHead *request);
/* Returns whether another request may follow. */
bool gateway_serve(Session *session, HttpConnection *guest, const HttpHead *request);
