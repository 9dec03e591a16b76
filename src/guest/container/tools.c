#include "guest/container/tools.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    ContainerTool *run;
} tools[] = {
    { "archive-read", tool_archive_read }, { "archive-write", tool_archive_write },
    { "main-prepare", tool_main_prepare }, { "main-pause", tool_main_pause },
    { "processes", tool_processes },       { "usage", tool_usage },
};

ContainerTool *container_tool_named(const char *name)
{
    for (size_t i = 0; i < sizeof tools / sizeof *tools; i++)
        if (strcmp(name, tools[i].name) == 0)
            return tools[i].run;
    return NULL;
}

bool container_is_workload(const char *pid)
{
    char path[300];
    struct stat ours, theirs;
    (void)snprintf(path, sizeof path, "/proc/%s/exe", pid);
    return stat("/proc/self/exe", &ours) == 0 && stat(path, &theirs) == 0 &&
           (ours.st_ino != theirs.st_ino || ours.st_dev != theirs.st_dev);
}
