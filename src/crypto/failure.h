/* failure.h - turns OpenSSL's error queue into one of our errors. */
#pragma once

#include "base/error.h"

/* `doing` is such as "signing". Empties this thread's queue, and returns false. */
bool crypto_fail(GError **error, const char *doing);
