/* tools.h - the built-in tools for layers, mounts and other images. See docs/guest-protocol.md. */
#pragma once

#include "guest/container/tools.h"

ContainerTool tool_changes_list, tool_changes_pack;
ContainerTool tool_mount_volume, tool_mount_bind, tool_mount_tmpfs, tool_mount_workspace;
ContainerTool tool_volume_pack, tool_make_folder, tool_image_add;

/* Runs the tool that argv[0] names and returns its status, or -1 if it is none of these. */
int storage_tool_run(int argc, char **argv);
/* Makes the tool that fails now end with this status instead of 1. Returns false. */
bool storage_fail_with(int status);

/* image-run ID USER FOLDER COMMAND...: guestd's program started as a command. Returns its status.
 */
int storage_run_in_image(int argc, char **argv);
