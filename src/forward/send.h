/* send.h - hands one batch to a sink. Each is true only once the far end has taken all of it. */
#pragma once

#include "base/json.h"

#define CONNECT_SECONDS 15
#define SEND_SECONDS 60

/* `sink` is as audit/settings.h checks it. */
MUST_USE bool send_to_syslog(const json_t *sink, Reader batch, GError **error);
MUST_USE bool send_over_https(const json_t *sink, Reader batch, GError **error);
