/* api.h - what the daemon and its clients agree on. docs/api.md describes it. */
#pragma once

#include "base/json.h"

#define API_SOCKET_NAME "kosa8.sock"
#define API_PID_NAME "kosa8d.pid"
#define API_LOG_NAME "kosa8d.log"
#define API_STREAM_PROTOCOL "kosa8-stream/1"
#define API_VERSION_HEADER "Kosa8-Version"
#define API_AGENT_HEADER "Kosa8-Agent"
#define API_REGISTRY_AUTH_HEADER "Kosa8-Registry-Auth"
#define API_SNAPSHOT_KEY_HEADER "Kosa8-Snapshot-Key"
#define API_ALLOW_MOUNT_VARIABLE "KOSA8_ALLOW_MOUNT"
#define API_APPROVAL_HEADER "Kosa8-Approval"
#define API_APPROVAL_DESCRIBE "describe" /* in place of an ID: say what would be done */

/* {"error": {"code", "message", "fix"}}, and back. The second always returns false. */
json_t *api_error_to_json(const GError *error);
bool api_error_from_json(const json_t *body, GError **error);

/* The socket in `home`, however long that path is. Each returns a descriptor, or -1 with errno.
 * Listening replaces any socket that is there, so hold the home's lock. */
int api_connect(const char *home);
int api_listen(const char *home, const char *name);
