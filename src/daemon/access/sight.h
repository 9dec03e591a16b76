/* sight.h - which entries of the audit log a caller may read. */
#pragma once

#include "daemon/request.h"

typedef struct Sight Sight;

/* For the request's caller, which it borrows. */
Sight *sight_new(const Request *request);
void sight_free(Sight *sight);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sight, sight_free)

/* The daemon's own user and auditors see all. Anyone else sees what they and their agents did, and
 * what happened in and to their sandboxes. */
bool sight_shows(const Sight *sight, const json_t *entry);
