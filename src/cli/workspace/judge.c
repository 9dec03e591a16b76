/* judge.c - decides what becomes of each change, from the host's files and its own baseline. */
#include "cli/workspace/changes.h"

#include <errno.h>
#include <fcntl.h>

#define MAX_LINK_ROUNDS 40

typedef struct {
    ChangeSet *set;
    const Sensitive *sensitive;
    TreeIgnore *ignored, *excluded;
} Judge;

bool paths_select(const char *const *paths, const char *path)
{
    for (const char *const *each = paths; each && *each; each++)
        if (tree_path_is_within(path, *each))
            return true;
    return !paths || !*paths;
}

const char *changes_forbidden(const ChangeSet *set, const char *path)
{
    if (set->root->state_path) {
        g_autofree char *folded = path_fold(path);
        g_autofree char *state = path_fold(set->root->state_path);
        if (tree_path_is_within(folded, state) || tree_path_is_within(state, folded))
            return "kosa8's state folder is there";
    }
    return NULL;
}

/* By the host's .gitignore files: the guest's could say anything. */
static bool is_ignored(const Judge *judge, const char *path)
{
    TreeIgnore *rules = judge->ignored;
    bool ignored = false;
    for (size_t start = 0, end; !ignored && start < strlen(path); start = end + 1) {
        end = start + strcspn(path + start, "/");
        g_autofree char *part = g_strndup(path, end);
        const char *name;
        auto_fd folder = root_open_parent(judge->set->root, part, false, &name);
        if (folder >= 0)
            rules = tree_ignore_push_folder(rules, folder, start ? start - 1 : 0);
        ignored = tree_ignore_matches(rules, part, path[end] == '/') ||
                  tree_ignore_matches(judge->excluded, part, path[end] == '/');
    }
    tree_ignore_pop(rules, judge->ignored);
    return ignored;
}

static void rule(Change *change, Verdict verdict, const char *reason)
{
    change->verdict = verdict;
    change->reason = reason;
}

static void judge_change(const Judge *judge, Change *change)
{
    static const Version absent = { .kind = TREE_GONE };
    const ChangeSet *set = judge->set;
    const char *path = change->path;
    const Version *base = g_tree_lookup(set->baseline->versions, path) ?: &absent;
    const char *forbidden = changes_forbidden(set, path);
    const char *danger = sensitive_reason(judge->sensitive, path, change->guest.kind == TREE_LINK);
    change->is_sensitive = danger != NULL;

    if (forbidden)
        rule(change, VERDICT_REFUSED, forbidden);
    else if (version_equal(&change->guest, base)) /* Before the host's file is even read. */
        rule(change, VERDICT_SAME, "the sandbox has not changed it");
    else if (path_map_covering(set->baseline->left_out, path))
        rule(change, VERDICT_REFUSED, "the host's own was left out of the sandbox");
    else if (!root_look(set->root, path, &change->host))
        rule(change, VERDICT_REFUSED, "it cannot be read on the host");
    else if (version_equal(&change->guest, &change->host) ||
             (change->guest.kind == TREE_GONE && change->host.kind == TREE_FOLDER))
        rule(change, VERDICT_SAME, NULL);
    else if (base == &absent && is_ignored(judge, path))
        rule(change, VERDICT_IGNORED, "new, and ignored on the host");
    else if (danger && !sensitive_is_allowed(judge->sensitive, path))
        rule(change, VERDICT_HELD, danger);
    else if (!version_equal(&change->host, base) &&
             !(base == &absent && change->host.kind == TREE_FOLDER))
        rule(change, VERDICT_CONFLICT, "it has changed on the host");
    else if (change->base_mark != base->mark) /* The guest's word can only hold a change back. */
        rule(change, VERDICT_CONFLICT, "the sandbox began from an older version than the host's");
    else
        rule(change, VERDICT_APPLY, NULL);
}

static bool will_be_deleted(const ChangeSet *set, const char *path)
{
    const Change *change = g_tree_lookup(set->changes, path);
    return change && change->verdict == VERDICT_APPLY && change->guest.kind == TREE_GONE;
}

/* NOLINTNEXTLINE(misc-no-recursion): the length of a path is limited. */
static bool will_be_emptied(const ChangeSet *set, int parent, const char *name, TreePath *path)
{
    auto_folder folder = tree_open_folder(parent, name);
    if (!folder)
        return will_be_deleted(set, path->text);
    size_t length = path->length;
    for (const struct dirent *item; (item = tree_read_folder(folder));) {
        if (!tree_path_push(path, item->d_name) ||
            !will_be_emptied(set, dirfd(folder), item->d_name, path))
            return false;
        tree_path_cut(path, length);
    }
    return errno == 0;
}

/* A new file needs folders above it, and no folder in its place. */
static void judge_room(const ChangeSet *set, Change *change)
{
    const char *name;
    auto_fd parent = root_open_parent(set->root, change->path, false, &name);
    TreePath path = { 0 };
    if (parent < 0 && errno != ENOENT) {
        GTreeNode *obstacle = path_map_covering(set->baseline->versions, change->path);
        if (!obstacle || !will_be_deleted(set, g_tree_node_key(obstacle)))
            rule(change, VERDICT_CONFLICT, "a link or file on the host is in its way");
    } else if (change->host.kind == TREE_FOLDER && !(tree_path_push(&path, change->path) &&
                                                     will_be_emptied(set, parent, name, &path))) {
        rule(change, VERDICT_CONFLICT, "on the host it is a folder that holds other files");
    }
}

/* What the change itself would make sensitive: the targets of its links, and bare repositories. */
static void learn_from_changes(const ChangeSet *set, Sensitive *sensitive)
{
    changes_foreach (set, change)
        if (change->guest.kind != TREE_GONE)
            sensitive_add_file(sensitive, change->path);
    bool news = true;
    for (int round = 0; news && round < MAX_LINK_ROUNDS; round++) {
        news = false;
        changes_foreach (set, change) {
            /* A link that is held back leads nowhere. */
            if (change->guest.kind != TREE_LINK || !sensitive_is_allowed(sensitive, change->path))
                continue;
            g_autoptr(GBytes) target = changes_content(set, change, TREE_MAX_PATH);
            news |= target &&
                    sensitive_add_link(sensitive, change->path, g_bytes_get_data(target, NULL));
        }
    }
}

void changes_judge(ChangeSet *set, Sensitive *sensitive, const char *const *paths)
{
    learn_from_changes(set, sensitive);
    Judge judge = { set, sensitive, baseline_ignored(set->baseline),
                    tree_ignore_push(NULL, set->baseline->excludes->str, 0, "") };
    changes_foreach (set, change)
        if (paths_select(paths, change->path))
            judge_change(&judge, change);
    changes_foreach (set, change)
        if (change->verdict == VERDICT_APPLY && change->guest.kind != TREE_GONE)
            judge_room(set, change);
    tree_ignore_pop(judge.ignored, NULL);
    tree_ignore_pop(judge.excluded, NULL);
}
