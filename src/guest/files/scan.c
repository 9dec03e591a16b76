#include "guest/files/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "channel/wire/tree_mark.h"
#include "channel/wire/tree_notes.h"
#include "guest/files/refs.h"

uint64_t scan_mark(int parent, const char *name, const struct stat *info)
{
    static uint8_t buffer[TREE_BUFFER_SIZE];
    TreeMark mark = { 0 };
    ssize_t size;
    if (S_ISLNK(info->st_mode)) {
        if ((size = readlinkat(parent, name, (char *)buffer, sizeof buffer)) < 0)
            return 0;
        tree_mark_add(&mark, buffer, (size_t)size);
        return tree_mark_finish(&mark, TREE_LINK, 0);
    }
    auto_fd fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    while ((size = read(fd, buffer, sizeof buffer)) > 0)
        tree_mark_add(&mark, buffer, (size_t)size);
    return size < 0 ? 0 : tree_mark_finish(&mark, TREE_FILE, info->st_mode);
}

/* Whether the scan goes on. */
static bool found_change(Scan *scan)
{
    scan->changed = true;
    return scan->out != NULL;
}

static bool scan_leaf(Scan *scan, int parent, const char *name, IndexRecord *record)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return true;
    if (record) {
        record->seen = true;
        if (record->stamp == tree_stamp(&info) || record->mark == scan_mark(parent, name, &info))
            return true;
    }
    TreeEntry entry = { .path = scan->path.text, .mark = record ? record->mark : 0 };
    return found_change(scan) &&
           (tree_pack_leaf(scan->out, parent, name, &info, &entry) || errno == ENOENT);
}

static bool report_ref(void *context, const char *ref, const char *commit)
{
    Scan *scan = context;
    if (index_knows_commit(scan->index, commit))
        return true;
    if (!found_change(scan))
        return false;
    if (strcmp(scan->path.text, ".git") != 0)
        return tree_out_note(scan->out, NOTE_STRANDED, scan->path.text);
    char tip[2 * TREE_MAX_PATH];
    snprintf(tip, sizeof tip, "%s %s", commit, ref);
    return tree_out_note(scan->out, strcmp(ref, "refs/stash") == 0 ? NOTE_STASH : NOTE_TIP, tip);
}

static bool scan_folder(Scan *scan, int parent, const char *name, TreeIgnore *rules, bool ignored);

/* Of a repository's own files, only those that a person might want to know about: they are no work
 * to lose, so a scan that only looks for work passes them by. */
/* NOLINTNEXTLINE(misc-no-recursion): the length of a path is limited. */
static bool scan_repository(Scan *scan, int parent)
{
    auto_fd git = openat(parent, ".git", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (git < 0)
        return true;
    if (!refs_visit(git, report_ref, scan))
        return false;
    if (!scan->out || strcmp(scan->path.text, ".git") != 0)
        return true;

    size_t length = scan->path.length;
    IndexRecord *config = index_find(scan->index, ".git/config");
    if (config &&
        !(tree_path_push(&scan->path, "config") && scan_leaf(scan, git, "config", config)))
        return false;
    tree_path_cut(&scan->path, length);
    TreeIgnore *samples = tree_ignore_push(NULL, "*.sample", 0, "");
    bool ok =
        tree_path_push(&scan->path, "hooks") && scan_folder(scan, git, "hooks", samples, false);
    tree_ignore_pop(samples, NULL);
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): as above. */
static bool scan_item(Scan *scan, int parent, const struct dirent *item, TreeIgnore *rules,
                      bool ignored)
{
    if (strcmp(item->d_name, ".git") == 0)
        return ignored || scan_repository(scan, parent);
    struct stat info;
    bool is_folder =
        item->d_type == DT_DIR ||
        (item->d_type == DT_UNKNOWN &&
         fstatat(parent, item->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode));
    const char *path = scan->path.text;
    IndexRecord *record = is_folder ? NULL : index_find(scan->index, path);
    if (record)
        return scan_leaf(scan, parent, item->d_name, record);

    ignored = ignored || tree_ignore_matches(rules, path, is_folder) ||
              tree_ignore_matches(scan->index->excluded, path, is_folder);
    if (!is_folder)
        return ignored || scan_leaf(scan, parent, item->d_name, NULL);
    return (ignored && !index_has_beneath(scan->index, &scan->path)) ||
           scan_folder(scan, parent, item->d_name, rules, ignored);
}

/* NOLINTNEXTLINE(misc-no-recursion): as above. */
static bool scan_folder(Scan *scan, int parent, const char *name, TreeIgnore *rules, bool ignored)
{
    auto_folder folder = tree_open_folder(parent, name);
    if (!folder)
        return errno == ENOENT || errno == ENOTDIR;
    size_t length = scan->path.length;
    TreeIgnore *here = tree_ignore_push_folder(rules, dirfd(folder), length);
    const struct dirent *item;
    while ((item = tree_read_folder(folder)) && tree_path_push(&scan->path, item->d_name) &&
           scan_item(scan, dirfd(folder), item, here, ignored))
        tree_path_cut(&scan->path, length);
    bool ok = !item && errno == 0;
    tree_ignore_pop(here, rules);
    return ok;
}

bool scan_workspace(Scan *scan, int root)
{
    if (!scan_folder(scan, root, ".", scan->index->ignored, false))
        return false;
    for (size_t i = 0; i < scan->index->count; i++) {
        const IndexRecord *record = &scan->index->records[i];
        if (record->seen || tree_path_is_within(record->path, ".git"))
            continue;
        TreeEntry gone = { .kind = TREE_GONE, .mark = record->mark, .path = record->path };
        if (!found_change(scan) || !tree_out_entry(scan->out, &gone, NULL))
            return false;
    }
    return true;
}
