/* spares.h - machines restored ahead of need, from the template that was last asked for. */
#pragma once

#include "sandbox/core/instance.h"

#define SPARES_MAX 16

typedef struct Spares Spares;

/* They last as long as the process. Any thread may use them. */
Spares *spares_new(Depot *depot, Admission *admission);

/* A spare of `template`, which is now the caller's alone, or NULL. Either way, more follow. */
Instance *spares_take(Spares *spares, const Hypervisor *hypervisor, Manifest *template);
/* Ends them all, and makes none until the next spares_take(). */
void spares_drain(Spares *spares);

unsigned spares_ready(Spares *spares);
unsigned spares_wanted(Spares *spares);
/* The size is remembered across restarts. */
MUST_USE bool spares_resize(Spares *spares, unsigned wanted, GError **error);
