/* step.h - one call, as approvers see it: what it does, to what, and in plain words. */
#pragma once

#include "daemon/route.h"
#include "sandbox/identity.h"

typedef struct {
    const Route *route;
    const Request *request;
    json_t *effects;
    GArray *things; /* that it names; looked up only if it needs approval */
    RouteClass class;
} Step;

/* Classes and describes the request. It changes nothing, and any arguments will do. */
Step *step_new(const Route *route, const Request *request);
void step_free(Step *step);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Step, step_free)

/* For cases.c. `action` and `values` are what `approved_in_advance` matches; takes `values`, an
 * array of strings or NULL. The text is a sentence that starts with a verb, and holds no secret. */
void step_add_effect(Step *step, RouteClass class, const char *action, json_t *values,
                     const char *format, ...) G_GNUC_PRINTF(5, 6);
/* Binds an approval to what `name` stands for now. Does nothing if `name` is NULL. The code that
 * looks the name up should call pin_check() with the same `kind`. */
void step_bind(Step *step, const char *kind, const char *name, Identify *identify);
/* The same, where the class depends on what the name stands for. It is looked up now, and pinned
 * even if no approval is needed. Returns the identity, which is borrowed, or NULL. */
const char *step_bind_now(Step *step, const char *kind, const char *name, Identify *identify);

/* Those of step_bind_now(), as [{kind, name, identity}]. */
json_t *step_pins(const Step *step);
/* What each bound name stands for, as [{kind, name, identity}]. An image called `unbuilt` may be
 * missing, and then has the identity IDENTITY_UNBUILT. */
json_t *step_identify(const Step *step, const char *unbuilt, GError **error);
#define IDENTITY_UNBUILT "to be built from the kit"
