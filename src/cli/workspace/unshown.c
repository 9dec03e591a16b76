#include "cli/workspace/unshown.h"

#include <stdlib.h>

static const Version absent = { .kind = TREE_GONE };

/* `contents` is what cat-file --batch printed for `files`, in order. */
static void hash_contents(const GString *contents, GPtrArray *files)
{
    g_auto(Hasher) hasher = HASHER_INIT;
    Reader rest = reader_of(contents->str, contents->len), head, content;
    for (guint i = 0; i < files->len && reader_until(&rest, '\n', &head); i++) {
        g_autofree char *line = g_strndup((const char *)head.at, head.left);
        const char *size = strstr(line, " blob ");
        if (!size || !reader_take(&rest, strtoull(size + strlen(" blob "), NULL, 10), &content) ||
            !reader_skip(&rest, 1))
            return;
        Version *version = files->pdata[i];
        hasher_add(&hasher, content.at, content.left);
        *version =
            hasher_finish(&hasher, S_ISLNK(version->mode) ? TREE_LINK : TREE_FILE, version->mode);
    }
}

/* The tip's Version of each path that the branch touches. One that is unread stays a folder. */
static GTree *read_tip(GitCall git, const Branch *branch)
{
    g_autoptr(GString) list = git_run(&git, WORDS("ls-tree", "-r", "-z", branch->tip), NULL);
    if (!list)
        return NULL;
    GTree *versions = path_map_new(g_free);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_autoptr(GString) wanted = g_string_new(NULL);
    size_t cursor = 0;
    for (char *path; (path = git_next(list, &cursor, '\0'));) {
        const char *facts = strsep(&path, "\t"), *blob = strstr(facts, " blob ");
        if (!path || !g_tree_lookup_node(branch->paths, path) || g_tree_lookup(versions, path))
            continue;
        Version *version = g_new(Version, 1);
        *version = (Version){ TREE_FOLDER, (unsigned)strtoul(facts, NULL, 8) };
        g_tree_insert(versions, g_strdup(path), version);
        if (blob) {
            g_ptr_array_add(files, version);
            g_string_append_printf(wanted, "%s\n", blob + strlen(" blob "));
        }
    }
    git.input = wanted;
    g_autoptr(GString) contents = git_run(&git, WORDS("cat-file", "--batch"), NULL);
    if (contents)
        hash_contents(contents, files);
    return versions;
}

static const Version *shown_version(const ChangeSet *set, const char *path)
{
    const Change *change = g_tree_lookup(set->changes, path);
    if (change && (verdict_is_shown(change->verdict) || change->verdict == VERDICT_SAME))
        return &change->guest;
    return g_tree_lookup(set->baseline->versions, path) ?: &absent;
}

/* Of a mode, git keeps only whether the owner may run the file. */
static bool same_to_git(Version committed, const Version *shown)
{
    committed.mode = (committed.mode & S_IXUSR) | (shown->mode & ~(unsigned)S_IXUSR);
    return version_equal(&committed, shown);
}

void unshown_find(GitCall git, const ChangeSet *set, Branch *branch)
{
    g_autoptr(GTree) tip = read_tip(git, branch);
    for (GTreeNode *node = g_tree_node_first(branch->paths); node; node = g_tree_node_next(node)) {
        char *path = g_tree_node_key(node);
        const Version *committed = tip ? g_tree_lookup(tip, path) : NULL;
        if (!tip || !same_to_git(committed ? *committed : absent, shown_version(set, path)))
            g_ptr_array_add(branch->unshown, path);
    }
}
