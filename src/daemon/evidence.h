/* evidence.h - the route that exports an evidence package. */
#pragma once

#include "daemon/request.h"

Handler serve_evidence;
