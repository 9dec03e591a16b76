/* sync_command.c - `kosa8 sync`. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/workspace/sync.h"

static const char *const outcome_names[SYNC_OUTCOME_COUNT] = {
    [SYNC_CONFLICT] = "conflict", [SYNC_WRITTEN] = "written", [SYNC_KEPT] = "kept",
    [SYNC_FAILED] = "failed",     [SYNC_UNMOVED] = "unmoved", [SYNC_MOVED] = "moved",
    [SYNC_APART] = "apart",       [SYNC_NO_GIT] = "no_git",
};

static void print_file(const char *path, const Offer *offer)
{
    if (offer->outcome == SYNC_WRITTEN)
        print_line("%-8s %s", offer->status, path);
    else if (offer->outcome == SYNC_CONFLICT)
        print_line("conflict %s: %s on the host, and changed in the sandbox", path, offer->status);
    else if (offer->outcome == SYNC_FAILED)
        print_line("failed   %s: the sandbox's disk is full, or its folder is read-only", path);
}

static void print_repository(const Sync *sync, const char *path, const Offer *offer)
{
    const char *head = g_tree_lookup(sync->workspace->baseline->heads, path);
    bool on_branch = g_str_has_prefix(head, "refs/heads/");
    const char *name = head + (on_branch ? strlen("refs/heads/") : 0);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *top = g_canonicalize_filename(folder, "/workspace");
    if (offer->outcome == SYNC_MOVED)
        print_line("%s is at the host's %s", top, name);
    else if (offer->outcome == SYNC_APART)
        print_notice(
            "HEAD stays where it is in %s, which has work of its own; to join the two, run "
            "there: git add -A && git rebase --autostash %s%s",
            top, on_branch ? "host/" : "", name);
    else if (offer->outcome == SYNC_FAILED)
        print_notice("the commits did not reach %s: check its .git folder, and the disk", top);
    else if (offer->outcome == SYNC_NO_GIT)
        print_notice("the history in %s stays as it was, since the sandbox has no git", top);
}

static json_t *describe(const char *path, const Offer *offer)
{
    g_autofree char *safe = text_escape(path, -1);
    return json_pack("{s:s, s:s*, s:s}", "path", safe, "status", offer->status, "outcome",
                     outcome_names[offer->outcome]);
}

static bool report(const Sync *sync, const char *name, bool as_json, GError **error)
{
    g_autoptr(json_t) result =
        json_pack("{s:s, s:[], s:[]}", "sandbox", name, "changes", "repositories");
    size_t left = 0, news = 0;
    for (GTreeNode *node = g_tree_node_first(sync->offers); node; node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node);
        const Offer *offer = g_tree_node_value(node);
        left += offer->outcome == SYNC_CONFLICT || offer->outcome == SYNC_FAILED;
        news += offer->outcome != SYNC_KEPT && offer->outcome != SYNC_UNMOVED;
        if (as_json)
            json_array_append_new(
                json_object_get(result, offer->status ? "changes" : "repositories"),
                describe(path, offer));
        else if (offer->status)
            print_file(path, offer);
        else
            print_repository(sync, path, offer);
    }
    if (as_json)
        print_json(result);
    else if (!news)
        print_notice("%s is up to date", name);
    return !left ||
           fail(error, "workspace.conflict",
                "%zu of the host's changes did not go in, and the sandbox's side is untouched\n"
                "Merge each conflict in the sandbox, then run 'kosa8 sync %s --resolved PATH'; or "
                "take the "
                "host's with 'kosa8 cp PATH %s:/workspace/PATH'.",
                left, name, name);
}

static bool run_sync(Invocation *call, GError **error)
{
    const char *const *resolved = NULL;
    const Option options[] = {
        { "resolved", 0, OPTION_LIST, &resolved, "PATH",
          "The sandbox's file has the host's change merged in: keep it" },
        { 0 },
    };
    g_auto(Sync) sync = { 0 };
    return command_parse(call, options, 1, 1, error) &&
           sync_run(&sync, call->args[0], resolved, error) &&
           report(&sync, call->args[0], call->json, error);
}

const Command sync_command = {
    .name = "sync",
    .summary = "Bring the host's changes and commits into a sandbox",
    .usage = "[OPTIONS] SANDBOX",
    .example = "git pull && kosa8 sync box\nkosa8 sync box --resolved src/app.c",
    .run = run_sync,
    .reports = true,
};
