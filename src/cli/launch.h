/* launch.h - reaches the daemon of this $KOSA8_HOME, and starts it if need be. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A connected socket, or -1. Fails with "daemon.not_running" if nothing listens. `ret_pid` may be
 * NULL; it gets 0 if the daemon is in another PID namespace. */
int launch_find_daemon(pid_t *ret_pid, GError **error);
/* A connected socket, or -1 with the reason why the daemon could not start. */
int launch_reach_daemon(GError **error);

/* $KOSA8_HOST, or NULL. With it, both of those reach that shared daemon, and set no *ret_pid. */
const char *launch_shared_address(void);
/* Whether that is reached over TLS. */
bool launch_is_remote(void);
