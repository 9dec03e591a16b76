/* endpoints.h - what the table in serve.c can ask for. */
#pragma once

#include "docker/call.h"

Endpoint docker_ping, docker_version, docker_info, docker_disk_usage, docker_events;

Endpoint docker_container_create, docker_container_list, docker_container_inspect;
Endpoint docker_container_start, docker_container_stop, docker_container_restart;
Endpoint docker_container_kill, docker_container_pause, docker_container_unpause;
Endpoint docker_container_rename, docker_container_update, docker_container_resize;
Endpoint docker_container_wait, docker_container_remove, docker_container_prune;
Endpoint docker_container_attach, docker_container_logs;
Endpoint docker_container_top, docker_container_stats, docker_container_changes;
Endpoint docker_archive_read, docker_archive_write, docker_container_export;
Endpoint docker_exec_create, docker_exec_start, docker_exec_resize, docker_exec_inspect;

Endpoint docker_image_list, docker_image_inspect, docker_image_history, docker_image_tag;
Endpoint docker_image_remove, docker_image_prune, docker_image_commit;
Endpoint docker_image_create, docker_image_push, docker_image_load, docker_image_save, docker_login;
Endpoint docker_build, docker_build_prune;

Endpoint docker_volume_list, docker_volume_create, docker_volume_inspect, docker_volume_remove;
Endpoint docker_volume_prune;

Endpoint docker_network_list, docker_network_create, docker_network_inspect, docker_network_remove;
Endpoint docker_network_connect, docker_network_disconnect, docker_network_prune;

/* The lists, as Docker gives them. `filters` may be NULL. */
json_t *docker_containers(const Call *call, const json_t *filters, bool all, GError **error);
json_t *docker_images(const Call *call, const json_t *filters, bool all, GError **error);
json_t *docker_volumes(const Call *call, const json_t *filters, GError **error);
