#include "guest/files/tools.h"

#include <fcntl.h>
#include <stdio.h>

#include "guest/files/copy.h"
#include "guest/files/workspace.h"

static const struct {
    const char *name;
    int (*run)(GuestWorkspace *workspace);
} workspace_tools[] = {
    { "workspace-load", tool_workspace_load },
    { "workspace-changes", tool_workspace_changes },
    { "workspace-commits", tool_workspace_commits },
    { "workspace-applied", tool_workspace_applied },
    { "workspace-sync", tool_workspace_sync },
    { "workspace-status", tool_workspace_status },
};

/* The arguments, if there are two, are another folder and another index. */
static int run_on_workspace(int (*run)(GuestWorkspace *), int argc, char **argv)
{
    GuestWorkspace workspace = {
        .root_path = argc == 3 ? argv[1] : "/workspace",
        .index_path = argc == 3 ? argv[2] : "/var/lib/kosa8/workspace.index",
    };
    auto_fd root = open(workspace.root_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || fstat(root, &workspace.root_info) < 0)
        return files_complain(workspace.root_path, "");
    workspace.root = root;
    int status = index_read(&workspace.index, workspace.index_path)
                     ? run(&workspace)
                     : files_complain(workspace.index_path, "");
    index_clear(&workspace.index);
    return status;
}

int files_tool_main(int argc, char **argv)
{
    if (strcmp(argv[0], "files-read") == 0 && (argc == 2 || argc == 3))
        return copy_out(argv[1], argc == 3 && strcmp(argv[2], "--follow-link") == 0);
    if (strcmp(argv[0], "files-write") == 0 && argc == 3)
        return copy_in(argv[1], argv[2]);
    for (size_t i = 0; i < sizeof workspace_tools / sizeof *workspace_tools; i++)
        if (strcmp(argv[0], workspace_tools[i].name) == 0)
            return run_on_workspace(workspace_tools[i].run, argc, argv);
    fprintf(stderr, "no built-in tool is named %s and takes %d arguments\n", argv[0], argc - 1);
    return 127;
}
