/* secrets.h - the route by which a secret's value enters the daemon. */
#pragma once

#include "daemon/request.h"

/* PUT /v1/sandboxes/{name}/secrets/{item}. The raw body goes straight into locked memory. */
Handler serve_secret;
