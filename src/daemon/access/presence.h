/* presence.h - the requests under way, so that losing the right to one ends it. */
#pragma once

#include "daemon/request.h"

typedef struct Presence Presence;

/* Takes up a changed policy, and names the caller of a request that has its head. If the policy
 * cannot be verified, it has the daemon stop. The request's caller and grant, which are also this
 * thread's current ones, last until it leaves. */
Presence *presence_enter(Request *request, const Caller *peer, GError **error);
void presence_leave(Presence *presence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Presence, presence_leave)

/* Cuts the connection of each caller whose token has ended, or whom the policy has dropped. */
void presence_review(Engine *engine);
/* Starts a thread that does so, and looks at the policy's files, every few seconds. */
void presence_watch(Engine *engine);

/* Keeps any one user of a shared server from taking all its connections. */
MUST_USE bool presence_count_connection(const Caller *peer, GError **error);
void presence_uncount_connection(const Caller *peer);
