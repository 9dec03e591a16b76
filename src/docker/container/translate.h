/* translate.h - from Docker's create request to the native one. No I/O. */
#pragma once

#include "base/json.h"

/* Refuses by name whatever cannot be honoured. The result has "Config", "HostConfig" and
 * "Endpoints", each with its keys spelled as Docker's reference has them. */
json_t *translate_accept(const json_t *body, GError **error);
/* Completes a container's config with what its image's says. */
void translate_inherit(json_t *config, const json_t *image_config);
/* The native create, but for "name", "image" and "network". Adds to `warnings`. The same request
 * always gives the same result, since an approval is bound to it. */
json_t *translate_create(const json_t *accepted, json_t *warnings, GError **error);

/* The parts of that, each of which adds to `create`. */
MUST_USE bool translate_mounts(const json_t *accepted, json_t *create, json_t *warnings,
                               GError **error);
MUST_USE bool translate_ports(const json_t *accepted, json_t *create, json_t *warnings,
                              GError **error);
MUST_USE bool translate_networks(const json_t *accepted, json_t *create, GError **error);
/* The native {name, aliases} for an EndpointSettings. */
json_t *translate_endpoint(const char *network, const json_t *endpoint, GError **error);
