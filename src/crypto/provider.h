/* provider.h - OpenSSL's configuration, and the providers that it activates. */
#pragma once

#include "base/error.h"

/* Call it before a process confines itself. OpenSSL reads its configuration at its first use, and
 * where it cannot open a file it falls back in silence to its defaults, which are not FIPS. */
MUST_USE bool provider_load(GError **error);

/* Fails if the configuration leaves no provider that works, as when a FIPS module is missing. */
MUST_USE bool provider_check(GError **error);

/* Whether the FIPS provider is active, and no other may supply an algorithm. */
bool provider_is_fips(void);
