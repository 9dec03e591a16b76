/* network.h - the network flags of `create` and `run`, and the secrets that go with them. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *egress;         /* --egress */
    const char *const *allow;   /* each --egress-allow; NULL for none */
    const char *const *secrets; /* each --secret; NULL for none */
    const char *const *mcp;     /* each --mcp; NULL for none */
    const json_t *given;        /* a "network" to start from, if there is no kit; or NULL */
} NetworkOptions;

/* Adds the options (or NULL) to the "network" of a create request, after any kit has. Then expands
 * the presets in its "allow", adds the host's proxy and certificates, and checks that the variable
 * of every route is set. */
MUST_USE bool network_options_apply(const NetworkOptions *options, json_t *request, GError **error);

/* The body of POST .../egress, with presets expanded. Either list may be NULL. */
json_t *network_change_request(const char *const *allow, const char *const *revoke, GError **error);

/* After create, start or resume: sends each of the "missing_secrets" of `sandbox`, the daemon's
 * reply, from our environment. Names those that are not set on stderr, without failing. */
MUST_USE bool network_send_secrets(const json_t *sandbox, GError **error);

/* The short summary that ends `run`, on stderr. Prints nothing if nothing was denied. */
void network_print_denials(const char *sandbox);
