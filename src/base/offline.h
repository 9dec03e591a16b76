/* offline.h - KOSA8_OFFLINE, under which nothing of ours dials or looks up a name.
 *
 * child_start() hands the variable to every child, and confinement_allow_dialling() then grants no
 * socket. Unconfined code that would dial, or start a program that does, calls offline_check(). */
#pragma once

#include "base/error.h"

#define OFFLINE_VARIABLE "KOSA8_OFFLINE"

/* Any value but "0" and the empty one counts, so that a misspelt "yes" opens nothing. */
bool offline_is_on(void);
/* Fails with "offline.denied". `action` follows "kosa8 will not", as in "reach a registry". */
MUST_USE bool offline_check(const char *action, GError **error);
