/* settings.h - makes and changes the stored form of a network's settings. */
#pragma once

#include "egress/settings.h"

/* New settings, after the body of POST .../egress. */
EgressSettings *network_settings_change(const EgressSettings *settings, const json_t *change,
                                        GError **error);
/* The same settings, with a CA if they had none. */
EgressSettings *network_settings_with_authority(const EgressSettings *settings, GError **error);
