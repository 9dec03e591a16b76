#include "cli/workspace/load.h"

#include "cli/print.h"
#include "cli/workspace/records.h"
#include "cli/workspace/seed.h"
#include "cli/workspace/tool.h"

#define NAMES_SHOWN 5

static const char *const explanations[OUT_REASON_COUNT] = {
    [OUT_IGNORED] = "ignored by git; --copy PATH brings one",
    [OUT_ENV] = "may hold secrets; --copy PATH brings one",
    [OUT_EXCLUDED] = "--exclude",
    [OUT_STATE] = "kosa8's state folder",
    [OUT_GIT] = "git's own data, which may hold credentials",
    [OUT_SPECIAL] = "unreadable, or not a file, folder or link",
};

static int shortest_first(const void *a, const void *b)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    return (int)strlen(first) - (int)strlen(second) ?: strcmp(first, second);
}

static void report_left_out(const Workspace *workspace)
{
    for (int reason = 0; reason < OUT_REASON_COUNT; reason++) {
        GPtrArray *paths = workspace->left_out[reason];
        g_ptr_array_sort(paths, shortest_first);
        g_autoptr(GString) names = g_string_new(NULL);
        for (guint i = 0; i < MIN(paths->len, NAMES_SHOWN); i++)
            g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)paths->pdata[i]);
        if (paths->len > NAMES_SHOWN)
            g_string_append_printf(names, " and %u more", paths->len - NAMES_SHOWN);
        if (paths->len)
            print_notice("left out %s (%s)", names->str, explanations[reason]);
    }
    if (g_tree_nnodes(workspace->absent) && workspace->baseline->has_git)
        print_notice("git tracks some of those, such as %s: the sandbox can still read them from "
                     "the history",
                     (char *)g_tree_node_key(g_tree_node_first(workspace->absent)));
    if (workspace->outer_repository)
        print_notice("left out the git history, which holds files from beside this folder "
                     "(--workspace %s brings all of it)",
                     workspace->outer_repository);
}

static bool copy_in(Workspace *workspace, const char *sandbox, GError **error)
{
    g_autoptr(Tool) tool = tool_open(sandbox, "/workspace/load", NULL, error);
    if (!tool)
        return false;
    g_autoptr(GError) failure = NULL;
    if (!workspace_send(workspace, tool_sink, tool, &failure) && !tool_has_failed(tool)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    return tool_finish(tool, -1, 0, error);
}

bool workspace_load(Workspace *workspace, const char *sandbox, GError **error)
{
    if (!(seed_load(workspace, sandbox) || copy_in(workspace, sandbox, error)) ||
        !record_store(sandbox, "baseline", baseline_format(workspace->baseline), error))
        return false;
    report_left_out(workspace);
    return true;
}
