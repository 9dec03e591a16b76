#include "guest/storage/tools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guest/problem.h"

static const struct {
    const char *name;
    ContainerTool *run;
    int fewest_words;
} tools[] = {
    { "changes-list", tool_changes_list, 1 }, { "changes-pack", tool_changes_pack, 1 },
    { "mount-volume", tool_mount_volume, 5 }, { "mount-bind", tool_mount_bind, 4 },
    { "mount-tmpfs", tool_mount_tmpfs, 5 },   { "mount-workspace", tool_mount_workspace, 2 },
    { "volume-pack", tool_volume_pack, 2 },   { "make-folder", tool_make_folder, 2 },
    { "image-add", tool_image_add, 2 },
};

static int failure_status = EXIT_FAILURE;

bool storage_fail_with(int status)
{
    failure_status = status;
    return false;
}

int storage_tool_run(int argc, char **argv)
{
    for (size_t i = 0; i < sizeof tools / sizeof *tools; i++) {
        if (strcmp(argv[0], tools[i].name) != 0)
            continue;
        if (argc >= tools[i].fewest_words ? tools[i].run(argc, argv)
                                          : problem("%s needs more arguments", argv[0]))
            return EXIT_SUCCESS;
        (void)fprintf(stderr, "%s\n", problem_text());
        return failure_status;
    }
    return -1;
}
