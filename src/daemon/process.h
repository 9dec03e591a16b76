/* process.h - sheds what the daemon inherited from whichever command happened to start it. */
#pragma once

#include "base/error.h"

/* Whether the daemon may keep this NAME=VALUE. */
bool process_keeps_variable(const char *assignment);

/* Drops every other variable, by executing the daemon again if there are any, since /proc shows the
 * first environment for ever. Then leaves the folder, closes stray descriptors, forbids core dumps
 * and raises the descriptor limit. Call it first. */
MUST_USE bool process_start_clean(char **argv, GError **error);

/* A descriptor that becomes readable on SIGTERM, SIGINT or SIGHUP, or -1. */
int process_watch_signals(GError **error);
