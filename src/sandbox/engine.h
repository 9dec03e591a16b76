/* engine.h - all the sandboxes of one state folder. Any thread may use it. */
#pragma once

#include "audit/log.h"
#include "govern/policy.h"

typedef struct Engine Engine;

/* Starts no machine. Clears away whatever a crash left half made. */
Engine *engine_open(const char *home, AuditLog *audit, GError **error);
/* Suspends every running sandbox and refuses new work. The process should then exit. */
void engine_shut_down(Engine *engine);

/* A new reference to the policy in force, which is the blank one if none is installed. */
Policy *engine_policy(Engine *engine);

/* Every operation has this shape, so the route table can name it. `name` is the route's {name},
 * or NULL; `args` is the request's object, or NULL. The result is a new reference. */
typedef json_t *Operation(Engine *engine, const char *name, const json_t *args, GError **error);
