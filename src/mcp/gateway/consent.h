/* consent.h - who said yes to a pin or a held call. */
#pragma once

#include "sandbox/engine.h"

bool consent_needs_signature(Engine *engine);
/* The name of the person. Under a policy that is a listed one, whose "signature" over `statement`
 * is in `args`; otherwise it is the caller. The caller frees it. */
char *consent_check(Engine *engine, const char *statement, const json_t *args, GError **error);
