/* desk.h - answers one sandbox's brokers about its calls (rules/line.h). Any thread may use it.
 *
 * It knows who asks from the line, never from the message. */
#pragma once

#include "sandbox/rules/terms.h"

/* Every denial is logged, so a guest that earns many is answered more slowly. */
#define DESK_DENIALS_AT_ONCE 500
#define DESK_MS_FOR_A_DENIAL 100

typedef struct Desk Desk;

Desk *desk_new(void);
void desk_free(Desk *desk);

/* A new reference, or NULL if it has had none. */
Terms *desk_terms(Desk *desk);
void desk_set_terms(Desk *desk, Terms *terms);
/* To hold while new terms are made and put in force, so that the newest come last. */
GMutex *desk_revision_lock(Desk *desk);

/* Returns when the line ends, or the broker breaks its protocol. */
void desk_serve(Desk *desk, int line);
