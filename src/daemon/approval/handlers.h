/* handlers.h - the routes beneath /v1/approvals. */
#pragma once

#include "daemon/request.h"

Handler serve_approvals, serve_approval_terms, serve_refused_call, serve_approval_submit;
