/* kit_format.h - the shape of a kit file. */
#pragma once

#include "base/yaml.h"

extern const YamlShape kit_shape;

/* A kit's route as the broker takes it, without the variables that go with it. A new reference. */
json_t *kit_route_for_broker(const json_t *route);
