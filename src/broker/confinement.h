/* confinement.h - all that the broker may still ask of the kernel. */
#pragma once

#include "base/error.h"

/* Afterwards it can open IP sockets and read the system's configuration, but cannot reach a Unix
 * socket or a user's file, write a file, run a program, be traced or dump core. */
MUST_USE bool broker_confine(GError **error);
