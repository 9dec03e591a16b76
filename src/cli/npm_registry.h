/* npm_registry.h - where the host's own npm downloads from. */
#pragma once

#include "base/error.h"

/* The URL as it is configured, which may hold credentials. The caller frees it. */
char *npm_registry(GError **error);
