/* idempotency.h - a create that may be repeated, because its key decides the sandbox's name. */
#pragma once

#include "sandbox/engine.h"

/* Runs `create` on a request that has an "idempotency_key", unless it has been run already. */
json_t *idempotency_create(Engine *engine, const json_t *args, Operation *create, GError **error);
/* Notes in a new sandbox's profile which request made it. */
void idempotency_mark(json_t *profile, const json_t *args);
