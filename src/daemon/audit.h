/* audit.h - the log's entries, for those who cannot read its files. */
#pragma once

#include "daemon/request.h"

Handler serve_audit_entries;
