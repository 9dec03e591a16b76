/* guest.h - the variables and files through which a guest's tools find their way out. */
#pragma once

#include "channel/channel.h"
#include "egress/settings.h"

/* A new object. */
json_t *network_guest_environment(const EgressSettings *settings);
/* Whether network_guest_write_files() would write anything different. */
bool network_guest_files_differ(const EgressSettings *a, const EgressSettings *b);
MUST_USE bool network_guest_write_files(const EgressSettings *settings, Channel *channel,
                                        GError **error);
