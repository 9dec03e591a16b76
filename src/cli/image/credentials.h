/* credentials.h - a registry's credentials, from Docker's config and its credential helpers. */
#pragma once

#include "base/secret.h"

/* *ret is the value of a Kosa8-Registry-Auth header, or stays NULL if there are none. */
MUST_USE bool credentials_find(const char *registry, Secret **ret, GError **error);
