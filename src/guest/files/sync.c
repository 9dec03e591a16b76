/* sync.c - takes the host's changes, except where they would replace the guest's own. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "channel/wire/tree_mark.h"
#include "guest/files/copy.h"
#include "guest/files/history.h"
#include "guest/files/scan.h"

typedef struct {
    GuestWorkspace *workspace;
    TreeIn in;
    TreeOut out;
    bool is_resolved, has_conflicts;
} Sync;

/* The folder that holds `path`, reached through no link; or -1. */
static int open_parent(int root, const char *path, bool create, const char **ret_name)
{
    auto_fd folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char name[TREE_MAX_PATH + 1];
        snprintf(name, sizeof name, "%.*s", (int)(slash - path), path);
        if (create)
            mkdirat(folder, name, 0755); /* A failure shows in openat(). */
        int next = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        fd_close(&folder);
        folder = next;
    }
    *ret_name = path;
    return fd_steal(&folder);
}

/* 0 where there is no file or link. One that cannot be read matches no version. */
static uint64_t present_mark(int parent, const char *name)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(info.st_mode))
        return 0;
    return scan_mark(parent, name, &info) ?: UINT64_MAX;
}

static void remove_empty_parents(int root, const char *path)
{
    char folder[TREE_MAX_PATH + 1];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (unlinkat(root, folder, AT_REMOVEDIR) < 0)
            return;
    }
}

static bool unpack_as(Sync *sync, TreeEntry entry, int parent, const char *name)
{
    TreeUnpack unpack = { .parent = parent, .name = name };
    entry.path = "";
    bool ok = tree_unpack(&unpack, &sync->in, &entry, NULL);
    return tree_unpack_finish(&unpack) && ok;
}

/* Whether the guest has no need of the host's version, because its own began from that. */
static bool is_settled(const Sync *sync, const char *path, uint64_t present, uint64_t theirs)
{
    const IndexRecord *record = index_find(&sync->workspace->index, path);
    return sync->is_resolved || present == theirs || (theirs && record && record->mark == theirs);
}

static SyncOutcome take_deletion(const Sync *sync, const TreeEntry *entry)
{
    const char *name;
    auto_fd parent = open_parent(sync->workspace->root, entry->path, false, &name);
    uint64_t present = present_mark(parent, name);
    if (is_settled(sync, entry->path, present, 0))
        return SYNC_KEPT;
    if (present != entry->mark || unlinkat(parent, name, 0) < 0)
        return SYNC_CONFLICT;
    remove_empty_parents(sync->workspace->root, entry->path);
    return SYNC_WRITTEN;
}

/* The guest's file is looked at last, since its programs may be at work. */
static SyncOutcome take_leaf(Sync *sync, const TreeEntry *entry, uint64_t *ret_mark)
{
    const char *name;
    char spare[32];
    snprintf(spare, sizeof spare, ".kosa8-sync-%d", (int)getpid());
    auto_fd parent = open_parent(sync->workspace->root, entry->path, true, &name);
    if (parent < 0)
        return SYNC_CONFLICT;
    TreeMark mark = { 0 };
    sync->in.tap = (TreeTap){ tree_mark_add, &mark };
    bool unpacked = unpack_as(sync, *entry, parent, spare);
    sync->in.tap = (TreeTap){ 0 };
    if (!unpacked)
        return SYNC_FAILED;
    *ret_mark = tree_mark_finish(&mark, entry->kind, entry->mode);
    /* A build must see that it is newer than what was made from the old one. */
    utimensat(parent, spare, NULL, AT_SYMLINK_NOFOLLOW);

    uint64_t present = present_mark(parent, name);
    bool settled = is_settled(sync, entry->path, present, *ret_mark);
    if (!settled && present == entry->mark) {
        unlinkat(parent, name, AT_REMOVEDIR);
        if (renameat(parent, spare, parent, name) == 0)
            return SYNC_WRITTEN;
    }
    unlinkat(parent, spare, 0);
    return settled ? SYNC_KEPT : SYNC_CONFLICT;
}

static bool report(Sync *sync, const char *path, SyncOutcome outcome)
{
    return tree_out_entry(&sync->out, &(TreeEntry){ TREE_RECORD, outcome, .path = path }, NULL);
}

static bool take_change(Sync *sync, const TreeEntry *entry)
{
    uint64_t mark = 0;
    SyncOutcome outcome =
        entry->kind == TREE_GONE ? take_deletion(sync, entry) : take_leaf(sync, entry, &mark);
    if (outcome == SYNC_WRITTEN || outcome == SYNC_KEPT)
        index_set(&sync->workspace->index, entry->path, mark, 0);
    else
        sync->has_conflicts = true;
    sync->is_resolved = false;
    return report(sync, entry->path, outcome);
}

/* Where the guest has made .git a file, none of it can be written, and history_update() says so. */
static bool take_incoming(Sync *sync, const TreeEntry *entry)
{
    const char *name;
    auto_fd parent = open_parent(sync->workspace->root, entry->path, true, &name);
    return parent < 0 || unpack_as(sync, *entry, parent, name);
}

/* New remotes, upstreams and submodules come too, unless the guest has changed its settings. */
static void take_settings(GuestWorkspace *workspace)
{
    static const char path[] = ".git/config", spare[] = SYNC_INCOMING "/settings";
    const IndexRecord *record = index_find(&workspace->index, path);
    int root = workspace->root;
    if (record && record->mark == present_mark(root, path) &&
        linkat(root, SYNC_INCOMING "/config", root, spare, 0) == 0 &&
        renameat(root, spare, root, path) == 0)
        index_set(&workspace->index, path, present_mark(root, path), 0);
}

static bool take_repository(Sync *sync)
{
    char *content = tree_in_content(&sync->in), *path = content;
    const char *extent = strsep(&path, "\n"), *followed = strsep(&path, "\n");
    const char *head = strsep(&path, "\n"), *name;
    bool ok = path != NULL;
    if (ok && strcmp(path, ".git") == 0)
        take_settings(sync->workspace);
    if (ok) {
        auto_fd top = open_parent(sync->workspace->root, path, false, &name);
        History history = { sync->workspace,     top,      strcmp(extent, "whole") == 0,
                            sync->has_conflicts, followed, head };
        ok = report(sync, path, history_update(&history));
    }
    free(content);
    return ok;
}

static bool take_entry(Sync *sync, const TreeEntry *entry)
{
    if (entry->kind != TREE_NOTE)
        return strstr(entry->path, SYNC_INCOMING) ? take_incoming(sync, entry)
                                                  : take_change(sync, entry);
    if (strcmp(entry->path, NOTE_REPOSITORY) == 0)
        return take_repository(sync);
    sync->is_resolved = strcmp(entry->path, NOTE_RESOLVED) == 0;
    return sync->is_resolved || index_add_note(&sync->workspace->index, &sync->in, entry);
}

int tool_workspace_sync(GuestWorkspace *workspace)
{
    /* The host reads nothing until it has sent everything. */
    auto_fd answer = memfd_create("answer", MFD_CLOEXEC);
    int input = STDIN_FILENO;
    Sync sync = { workspace };
    TreeEntry entry;
    tree_out_begin(&sync.out, tree_sink_fd, &answer);
    workspace_act_as_owner(workspace, true);
    bool ok = answer >= 0 && tree_in_begin(&sync.in, tree_source_fd, &input);
    while (ok && (ok = tree_in_next(&sync.in, &entry)) && entry.kind != TREE_END)
        ok = take_entry(&sync, &entry);
    int status =
        ok && tree_out_end(&sync.out) ? 0 : files_complain(workspace->root_path, sync.in.path);
    workspace_act_as_owner(workspace, false);
    /* Also after a failure, since some files may have been replaced. */
    status = workspace_save_index(workspace) ?: status;
    ssize_t size = 0;
    for (off_t at = 0; !status && (size = sendfile(STDOUT_FILENO, answer, &at, 1 << 20)) > 0;)
        continue;
    return size < 0 ? files_complain("the answer", "") : status;
}
