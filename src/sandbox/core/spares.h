/* spares.h - machines restored ahead of need, and paused until then. */
#pragma once

#include "sandbox/core/instance.h"

#define SPARES_MAX 16

typedef struct Spares Spares;

typedef enum {
    SPARES_FOR_CREATE, /* as many as the user wants, of the template last used */
    SPARE_FOR_REWIND,  /* one, of the checkpoint last made or used */
    SPARE_KINDS,
} SpareKind;

/* They last as long as the process. Any thread may use them. */
Spares *spares_new(Depot *depot, Admission *admission);

/* From now on, spares of this kind are made from `source`. */
void spares_expect(Spares *spares, SpareKind kind, const Hypervisor *hypervisor, Manifest *source);
/* A running spare of `source`, which is now the caller's alone and needs waking; or NULL. */
Instance *spares_take(Spares *spares, const Manifest *source);
/* Ends those of `source`, or all if that is NULL, and makes no more of them. */
void spares_drop(Spares *spares, const Manifest *source);

unsigned spares_ready(Spares *spares, SpareKind kind);
unsigned spares_wanted(Spares *spares);
/* The number is remembered across restarts. 0 turns both kinds off. */
MUST_USE bool spares_resize(Spares *spares, unsigned wanted, GError **error);
