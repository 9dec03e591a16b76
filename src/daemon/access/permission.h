/* permission.h - whether a caller may use a route, and an agent these arguments. */
#pragma once

#include "daemon/route.h"

/* Both fail with "access.denied" or "grant.denied". Whose sandbox it is, and what the policy says,
 * is for the engine to check. */
MUST_USE bool permission_check_route(const Route *route, const Caller *caller, const json_t *grant,
                                     GError **error);
MUST_USE bool permission_check_args(const Route *route, const Request *request, GError **error);
