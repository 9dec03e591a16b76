/* provisional.h - sandboxes that must not outlive a command which fails or is interrupted.
 *
 * From the first provisional_make() until provisional_discard(), SIGINT, SIGTERM, SIGHUP and
 * SIGPIPE remove them before ending the process. A second signal ends it at once. For the main
 * thread. */
#pragma once

#include "base/json.h"

/* POSTs to a route that answers with a sandbox or with {"sandboxes"}, which become provisional. */
json_t *provisional_make(const char *path, const json_t *args, GError **error);
void provisional_keep(const char *name);
/* Removes those that were not kept, and gives the signals back. */
void provisional_discard(void);
