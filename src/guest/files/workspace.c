#include "guest/files/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <time.h>
#include <unistd.h>

#include "channel/wire/tree_mark.h"
#include "guest/files/copy.h"
#include "guest/files/git.h"
#include "guest/files/scan.h"

static bool is_watched(const TreeEntry *entry)
{
    if (entry->kind != TREE_FILE && entry->kind != TREE_LINK)
        return false;
    return strcmp(entry->path, ".git/config") == 0 ||
           (!tree_path_is_within(entry->path, ".git") && !strstr(entry->path, "/.git/"));
}

static bool load_entry(Index *index, TreeUnpack *unpack, TreeIn *in, const TreeEntry *entry)
{
    if (entry->kind == TREE_NOTE)
        return index_add_note(index, in, entry);
    if (!is_watched(entry))
        return tree_unpack(unpack, in, entry, NULL);
    TreeMark mark = { 0 };
    struct stat info;
    in->tap = (TreeTap){ tree_mark_add, &mark };
    bool ok = tree_unpack(unpack, in, entry, &info);
    in->tap = (TreeTap){ 0 };
    if (ok)
        index_set(index, entry->path, tree_mark_finish(&mark, entry->kind, entry->mode),
                  tree_stamp(&info));
    return ok;
}

int workspace_save_index(GuestWorkspace *workspace)
{
    return index_write(&workspace->index, workspace->index_path)
               ? 0
               : files_complain(workspace->index_path, "");
}

void workspace_act_as_owner(const GuestWorkspace *workspace, bool as_owner)
{
    umask(0);
    setfsgid(as_owner ? workspace->root_info.st_gid : getegid());
    setfsuid(as_owner ? workspace->root_info.st_uid : geteuid());
}

int tool_workspace_load(GuestWorkspace *workspace)
{
    int input = STDIN_FILENO;
    TreeIn in;
    TreeEntry entry;
    TreeUnpack unpack = { .parent = workspace->root, .name = "." };
    index_clear(&workspace->index);

    workspace_act_as_owner(workspace, true);
    bool ok = tree_in_begin(&in, tree_source_fd, &input);
    while (ok && (ok = tree_in_next(&in, &entry)) && entry.kind != TREE_END)
        ok = load_entry(&workspace->index, &unpack, &in, &entry);
    int status =
        ok && tree_unpack_finish(&unpack) ? 0 : files_complain(workspace->root_path, in.path);
    workspace_act_as_owner(workspace, false);
    return status ? status : workspace_save_index(workspace);
}

int tool_workspace_changes(GuestWorkspace *workspace)
{
    int output = STDOUT_FILENO;
    TreeOut out;
    tree_out_begin(&out, tree_sink_fd, &output);
    Scan scan = { .index = &workspace->index, .out = &out };
    return scan_workspace(&scan, workspace->root) && tree_out_end(&out)
               ? 0
               : files_complain(workspace->root_path, scan.path.text);
}

int tool_workspace_status(GuestWorkspace *workspace)
{
    Scan scan = { .index = &workspace->index };
    if (scan_workspace(&scan, workspace->root))
        return 0;
    return scan.changed ? 1 : files_complain(workspace->root_path, scan.path.text);
}

/* A stamp that spares later scans from reading the file, if it still is the version with `mark`. A
 * file written in the clock's present tick could change again and keep its stamp, so it gets none.
 */
static uint64_t stamp_if_unchanged(int root, const char *path, uint64_t mark)
{
    struct timespec now;
    struct stat info;
    if (clock_gettime(CLOCK_REALTIME_COARSE, &now) < 0 ||
        fstatat(root, path, &info, AT_SYMLINK_NOFOLLOW) < 0 || info.st_ctim.tv_sec >= now.tv_sec ||
        scan_mark(root, path, &info) != mark)
        return 0;
    return tree_stamp(&info);
}

int tool_workspace_applied(GuestWorkspace *workspace)
{
    int input = STDIN_FILENO;
    TreeIn in;
    TreeEntry entry;
    bool ok = tree_in_begin(&in, tree_source_fd, &input);
    while (ok && (ok = tree_in_next(&in, &entry)) && entry.kind != TREE_END) {
        if (entry.kind == TREE_NOTE)
            ok = index_add_note(&workspace->index, &in, &entry);
        else
            index_set(&workspace->index, entry.path, entry.mark,
                      entry.mark ? stamp_if_unchanged(workspace->root, entry.path, entry.mark) : 0);
    }
    return ok ? workspace_save_index(workspace) : files_complain(workspace->root_path, "");
}

int tool_workspace_commits(GuestWorkspace *workspace)
{
    static const char *const list[] = { "git",       "--git-dir=.git",   "rev-list",
                                        "--objects", "--ignore-missing", "--stdin",
                                        NULL };
    static const char *const pack[] = { "git", "--git-dir=.git", "pack-objects",
                                        "-q",  "--stdout",       NULL };
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return files_complain("pipe", "");
    pid_t lister = git_start(workspace, workspace->root, list, STDIN_FILENO, ends[1]);
    pid_t packer = git_start(workspace, workspace->root, pack, ends[0], STDOUT_FILENO);
    close(ends[0]);
    close(ends[1]);
    bool listed = git_succeeds(lister);
    return git_succeeds(packer) && listed ? 0 : 2;
}
