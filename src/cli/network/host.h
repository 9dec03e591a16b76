/* host.h - how this host reaches the outside: its proxy and its extra certificates. */
#pragma once

#include "base/json.h"
#include "base/secret.h"

/* Adds "proxy" and "ca_certificates" to a "network" object, where the host has any. */
MUST_USE bool network_host_describe(json_t *network, GError **error);
/* USER:PASSWORD from the proxy's URL. Leaves *ret NULL if there is none. */
MUST_USE bool network_host_proxy_credentials(Secret **ret, GError **error);
