/* tools.h - the built-in tools that serve a container. docs/guest-protocol.md describes them. */
#pragma once

#include <stdbool.h>

/* A failure sets the problem text. */
typedef bool ContainerTool(int argc, char **argv);

ContainerTool tool_archive_read, tool_archive_write;
ContainerTool tool_main_prepare, tool_main_pause;
ContainerTool tool_processes, tool_usage;

/* NULL if none has that name. */
ContainerTool *container_tool_named(const char *name);
/* Whether that process is the user's: not the kernel's, and not guestd or one of its tools. */
bool container_is_workload(const char *pid);
