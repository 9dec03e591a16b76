/* identity.h - what sets this guest apart from others restored from the same snapshot. */
#pragma once

#include "base/reader.h"

/* At boot. The files live in memory, so that waking touches no disk and no image keeps them. */
bool identity_prepare(void);
/* Binds them over /etc/hosts, hostname, machine-id and resolv.conf of the new root. */
bool identity_bind_files(void);

bool identity_set_clock(uint64_t microseconds);
bool identity_reseed(Reader seed);
bool identity_set_names(const char *hostname, const char *machine_id);
