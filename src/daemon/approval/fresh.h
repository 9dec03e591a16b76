/* fresh.h - sandboxes whose making covers their removal, so that one command is one approval.
 *
 * There are two kinds: those made as `temporary`, which was destructive at the time, and those that
 * have run nothing yet, which hold nothing to lose. A restart forgets both. Any thread may call. */
#pragma once

#include "daemon/route.h"

typedef struct Fresh Fresh;

Fresh *fresh_new(void);

/* Call these around every request but a read. `approval` is the ID that it presented, or NULL. */
void fresh_before(Fresh *fresh, const Route *route, const Request *request);
void fresh_after(Fresh *fresh, const Route *route, const Request *request, const char *approval,
                 const json_t *result);

/* Whether the request is a `clean_up` by the maker of the sandbox with this ID, and is covered. */
bool fresh_covers_removal(Fresh *fresh, const Request *request, const char *id);
/* Whether the image with this digest came from a sandbox that the caller made with `approval`. */
bool fresh_built(Fresh *fresh, const Request *request, const char *approval, const char *digest);
