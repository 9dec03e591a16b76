/* container.h - a container is a sandbox with a main process, as the native API describes it. */
#pragma once

#include "docker/call.h"

#define EGRESS_LABEL "kosa8.egress"

/* By name, ID or the start of one. */
json_t *container_find(const Call *call, const char *wanted, GError **error);
/* All of them, the newest first. */
json_t *container_all(const Call *call, GError **error);

/* 64 digits, of which the sandbox's own ID is the first half. The caller frees it. */
char *container_id(const json_t *container);
const char *container_name(const json_t *container);
json_t *container_main(const json_t *container);
/* "created", "running", "paused", "restarting" or "exited". */
const char *container_status(const json_t *container);
bool container_is(const json_t *container, const char *status);
/* Whether Docker would call it running, which it does of a paused one too. */
bool container_is_up(const json_t *container);
MUST_USE bool container_check_running(const json_t *container, GError **error);
/* Its "Config", as `inspect` shows it. */
json_t *container_config(const json_t *container);

/* A native POST to `route`, in which %s is the container that the call names. Takes `args`. */
json_t *container_post(const Call *call, const char *route, json_t *args, GError **error);
/* What it has been denied, or NULL. */
json_t *container_denials(const Call *call, const char *name);

/* The native "network" that the labels, or else the daemon's setting, ask for. `isolated` says that
 * the user asked for no way out. A JSON null leaves it to the policy. */
json_t *egress_settings_for(const json_t *labels, bool isolated, GError **error);
/* The native "restart" for a RestartPolicy. */
json_t *restart_settings_for(const json_t *policy, GError **error);
