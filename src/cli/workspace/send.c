#include "cli/workspace/survey.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "cli/workspace/guest_git.h"
#include "cli/workspace/staging.h"

static bool cannot_send(const Workspace *workspace, const char *path, GError **error)
{
    return fail(error, "workspace.failed",
                "cannot copy %s/%s: %s\nTry again, or leave it out with --exclude GLOB.",
                workspace->root->path, path, tree_strerror(errno));
}

static bool send_repository(Workspace *workspace, const SurveyItem *item, TreeOut *out,
                            GError **error)
{
    const char *top = root_relative(workspace->root, item->repository->top);
    g_autoptr(GString) absent = g_string_new(NULL);
    g_autoptr(GString) tracked =
        g_tree_nnodes(workspace->absent)
            ? git_run(&(GitCall){ item->repository->top }, WORDS("ls-files", "-z"), error)
            : g_string_new(NULL);
    size_t cursor = 0;
    for (char *name; tracked && (name = git_next(tracked, &cursor, '\0'));) {
        g_autofree char *path = g_build_filename(top, name, NULL);
        if (g_tree_lookup_node(workspace->absent, path))
            g_string_append_len(absent, name, (gssize)strlen(name) + 1);
    }

    g_autoptr(Staging) staging = tracked ? staging_new(error) : NULL;
    g_autofree char *folder = staging ? g_build_filename(staging->path, "git", NULL) : NULL;
    if (!folder ||
        !guest_git_build(item->repository, folder, absent, workspace->baseline->known, error))
        return false;
    TreePack pack = { .out = out };
    return (tree_path_push(&pack.path, item->path) && tree_pack(&pack, AT_FDCWD, folder)) ||
           cannot_send(workspace, item->path, error);
}

static bool send_item(Workspace *workspace, const char *path, Hasher *hasher, TreeOut *out)
{
    const char *name;
    struct stat info;
    auto_fd parent = root_open_parent(workspace->root, path, false, &name);
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    TreeEntry entry = { TREE_FOLDER, info.st_mode | S_IRWXU, g_get_real_time() * 1000,
                        .path = path };
    if (S_ISDIR(info.st_mode))
        return tree_out_entry(out, &entry, NULL);

    out->tap = (TreeTap){ hasher_add, hasher };
    bool ok = tree_pack_leaf(out, parent, name, &info, &entry);
    out->tap = (TreeTap){ 0 };
    if (ok) {
        Version version = hasher_finish(hasher, entry.kind, entry.mode);
        baseline_set(workspace->baseline, path, &version);
    }
    return ok;
}

bool workspace_send(Workspace *workspace, TreeSink *sink, void *context, GError **error)
{
    g_auto(Hasher) hasher = HASHER_INIT;
    TreeOut out;
    tree_out_begin(&out, sink, context);
    if (!tree_out_entry(&out, &(TreeEntry){ .kind = TREE_FOLDER, .mode = 0755, .path = "" }, NULL))
        return cannot_send(workspace, "", error);
    for (guint i = 0; i < workspace->items->len; i++) {
        const SurveyItem *item = &g_array_index(workspace->items, SurveyItem, i);
        if (item->repository ? !send_repository(workspace, item, &out, error)
                             : !send_item(workspace, item->path, &hasher, &out) &&
                                   !cannot_send(workspace, item->path, error))
            return false;
    }
    return (baseline_write_notes(workspace->baseline, &out) && tree_out_end(&out)) ||
           cannot_send(workspace, "", error);
}
