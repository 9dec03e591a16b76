/* networks.h - networks, as the native API describes them. */
#pragma once

#include "docker/call.h"

/* By name, ID or the start of one. */
json_t *docker_network_find(const Call *call, const char *wanted, GError **error);
bool docker_network_is_internal(const json_t *network);
