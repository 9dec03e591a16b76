/* governed.h - which hosts the call rules govern, and at which addresses. Any thread may ask. */
#pragma once

#include "egress/settings.h"
#include "rules/set.h"

#define GOVERNED_LOOKUP_MS 30000
#define GOVERNED_RETRY_MS 1000
#define GOVERNED_MAX_ADDRESSES 4096 /* that are remembered for one host */

/* Takes the "rules" of new settings. *ret_more says whether they govern a host that was free. */
MUST_USE bool governed_apply(const EgressSettings *settings, bool *ret_more);
/* New references. */
RuleLayers governed_layers(void);
/* With NULL, whether they govern any. */
bool governed_host(const char *host);

/* Whether a governed host is at this address, or might be because its look-up failed. It looks the
 * hosts up itself, since a guest that knows an address need never ask for its name. */
bool governed_address(const EgressSettings *settings, uint32_t address);
/* Whether a connection to `address` may carry requests that name `host`, which may be NULL. A
 * governed host must really be there. Any other name at its address could be an alias, so the
 * settings must list that very name. */
bool governed_admits(const EgressSettings *settings, const char *host, uint32_t address);
/* Whether `name` is listed in that way, and is not governed. It looks nothing up. */
bool governed_spares(const EgressSettings *settings, const char *name);
