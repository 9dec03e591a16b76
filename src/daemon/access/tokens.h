/* tokens.h - the routes for agents' tokens. */
#pragma once

#include "daemon/request.h"

Handler serve_new_token, serve_tokens, serve_revoke_token;
