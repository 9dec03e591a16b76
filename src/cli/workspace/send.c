#include "cli/workspace/survey.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "cli/workspace/guest_git.h"
#include "cli/workspace/staging.h"

bool workspace_cannot_send(const Workspace *workspace, const char *path, GError **error)
{
    return fail(error, "workspace.failed",
                "cannot copy %s/%s: %s\nTry again, or leave it out with --exclude GLOB.",
                workspace->root->path, path, tree_strerror(errno));
}

bool workspace_send_repository(Workspace *workspace, const SurveyItem *item, const char *path,
                               const GString *had, TreeOut *out, GError **error)
{
    const char *top = root_relative(workspace->root, item->repository->top);
    g_autoptr(GString) absent = g_string_new(NULL);
    g_autoptr(GString) tracked =
        g_tree_nnodes(workspace->absent)
            ? git_run(&(GitCall){ item->repository->top }, WORDS("ls-files", "-z"), error)
            : g_string_new(NULL);
    size_t cursor = 0;
    for (char *name; tracked && (name = git_next(tracked, &cursor, '\0'));) {
        g_autofree char *file = g_build_filename(top, name, NULL);
        if (g_tree_lookup_node(workspace->absent, file))
            g_string_append_len(absent, name, (gssize)strlen(name) + 1);
    }

    g_autoptr(Staging) staging = tracked ? staging_new(error) : NULL;
    g_autofree char *folder = staging ? g_build_filename(staging->path, "git", NULL) : NULL;
    if (!folder ||
        !guest_git_build(item->repository, folder, absent, had, workspace->baseline->known, error))
        return false;
    char *head = guest_git_head(folder, error);
    if (!head)
        return false;
    g_tree_insert(workspace->baseline->heads, g_strdup(item->path), head);
    TreePack pack = { .out = out };
    return (tree_path_push(&pack.path, path) && tree_pack(&pack, AT_FDCWD, folder)) ||
           workspace_cannot_send(workspace, item->path, error);
}

static bool send_item(Workspace *workspace, const char *path, uint64_t mark, TreeOut *out)
{
    const char *name;
    struct stat info;
    auto_fd parent = root_open_parent(workspace->root, path, false, &name);
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    TreeEntry entry = { TREE_FOLDER, info.st_mode | S_IRWXU, g_get_real_time() * 1000, mark,
                        .path = path };
    if (S_ISDIR(info.st_mode))
        return tree_out_entry(out, &entry, NULL);

    g_auto(Hasher) hasher = HASHER_INIT;
    out->tap = (TreeTap){ hasher_add, &hasher };
    bool ok = tree_pack_leaf(out, parent, name, &info, &entry);
    out->tap = (TreeTap){ 0 };
    if (ok) {
        Version version = hasher_finish(&hasher, entry.kind, entry.mode);
        baseline_set(workspace->baseline, path, &version);
    }
    return ok;
}

bool workspace_send_item(Workspace *workspace, const char *path, uint64_t mark, TreeOut *out,
                         GError **error)
{
    return send_item(workspace, path, mark, out) || workspace_cannot_send(workspace, path, error);
}

bool workspace_send(Workspace *workspace, TreeSink *sink, void *context, GError **error)
{
    g_tree_remove_all(workspace->baseline->versions);
    g_string_truncate(workspace->baseline->known, 0);
    TreeOut out;
    tree_out_begin(&out, sink, context);
    if (!tree_out_entry(&out, &(TreeEntry){ .kind = TREE_FOLDER, .mode = 0755, .path = "" }, NULL))
        return workspace_cannot_send(workspace, "", error);
    survey_foreach (workspace, item)
        if (!(item->repository
                  ? workspace_send_repository(workspace, item, item->path, NULL, &out, error)
                  : workspace_send_item(workspace, item->path, 0, &out, error)))
            return false;
    return (baseline_write_notes(workspace->baseline, &out) && tree_out_end(&out)) ||
           workspace_cannot_send(workspace, "", error);
}

bool workspace_read_versions(Workspace *workspace, GError **error)
{
    survey_foreach (workspace, item) {
        Version version;
        if (item->repository)
            continue;
        if (!root_look(workspace->root, item->path, &version))
            return workspace_cannot_send(workspace, item->path, error);
        if (version.kind != TREE_FOLDER)
            baseline_set(workspace->baseline, item->path, &version);
    }
    return true;
}
