/* grant.h - what a token lets its agent do, and what of the host it lets it have. */
#pragma once

#include "base/json.h"

/* A grant is a JSON object, as docs/api.md describes it. NULL is the least one, which lets an agent
 * work in sealed sandboxes of its own. Each check fails with "grant.denied". */

/* Refuses, as "token.invalid", what is not a grant. */
MUST_USE bool grant_check_form(const json_t *grant, GError **error);

/* `action` is an audit action, such as "sandbox.exec". */
MUST_USE bool grant_check_action(const json_t *grant, const char *action, GError **error);
/* `tool` is an MCP gateway tool, SERVER__TOOL. */
MUST_USE bool grant_check_tool(const json_t *grant, const char *tool, GError **error);
/* `path` is absolute, with its links resolved. */
MUST_USE bool grant_check_path(const json_t *grant, const char *path, GError **error);
MUST_USE bool grant_check_port(const json_t *grant, int64_t host_port, GError **error);
/* `network` is a sandbox's settings, or a request for them: its mode, rules and secrets. */
MUST_USE bool grant_check_network(const json_t *grant, const json_t *network, GError **error);

/* That of caller_current(), if it is an agent. */
const json_t *grant_current(void);
void grant_set_current(const json_t *grant);
