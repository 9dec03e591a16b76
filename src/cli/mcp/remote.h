/* remote.h - what a server at a URL needs of its sandbox. No error quotes a header's value. */
#pragma once

#include "base/json.h"

/* Each "NAME: VALUE", as an object. */
json_t *mcp_remote_parse_headers(const char *const *lines, GError **error);

/* Adds the URL and headers to a request for a server, and returns its sandbox's "network": the way
 * to that one host, and a route for each ${VARIABLE} in a header. */
json_t *mcp_remote_prepare(const char *url, const json_t *headers, json_t *request, GError **error);
