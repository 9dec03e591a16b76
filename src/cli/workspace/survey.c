#include "cli/workspace/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

typedef struct {
    Workspace *workspace;
    GTree *tracked, *copied;
    GTree *stays_out; /* or NULL. An applied edit to a .gitignore must not let a secret in. */
    TreeIgnore *excluded;
    TreePath path;
    uint64_t entries;
} Walk;

/* Why the walk would not have entered the folder, but for something wanted in it. */
#define NO_REASON OUT_REASON_COUNT

static bool holds(GTree *map, const char *path)
{
    return g_tree_lookup_node(map, path) || path_map_first(map, path);
}

static void leave_out(Walk *walk, OutReason reason, bool is_folder)
{
    Workspace *workspace = walk->workspace;
    const char *path = walk->path.text;
    g_ptr_array_add(workspace->left_out[reason], g_strconcat(path, is_folder ? "/" : "", NULL));
    g_tree_insert(workspace->baseline->left_out, g_strdup(path), NULL);
    if (g_tree_lookup_node(walk->tracked, path))
        g_tree_insert(workspace->absent, g_strdup(path), NULL);
    for (GTreeNode *node = path_map_first(walk->tracked, path); node;
         node = path_map_next(node, path))
        g_tree_insert(workspace->absent, g_strdup(g_tree_node_key(node)), NULL);
}

static void add_item(Walk *walk, char *path, Repository *repository)
{
    SurveyItem item = { path, repository };
    g_array_append_val(walk->workspace->items, item);
}

/* Notes what git tracks beneath the folder that the walk is in. */
static bool add_tracked(Walk *walk, const char *folder, GError **error)
{
    g_autoptr(GString) list = git_run(&(GitCall){ folder }, WORDS("ls-files", "-z"), error);
    size_t cursor = 0;
    for (char *name; list && (name = git_next(list, &cursor, '\0'));)
        g_tree_insert(walk->tracked, g_build_filename(walk->path.text, name, NULL), NULL);
    return list != NULL;
}

static void add_outer_rules(Baseline *baseline, const char *above, const char *text)
{
    GString *note = g_string_append_c(g_string_new(above), '\0');
    g_ptr_array_add(baseline->ignores, g_string_append(note, text));
}

/* Gathers the rules that reach the root from the folders above it, up to the repository's top. */
static void inherit_rules(Workspace *workspace, const Repository *repository)
{
    g_autofree char *path = g_strconcat(workspace->root->path, "/", NULL);
    g_autofree char *general = repository_ignore_rules(repository);
    const char *from_top = path + strlen(repository->top) + (strcmp(repository->top, "/") != 0);
    add_outer_rules(workspace->baseline, from_top, general);

    TreeIgnore *rules = tree_ignore_push(NULL, general, 0, "");
    bool ignored = false;
    for (const char *rest = from_top; *rest; rest = strchr(rest, '/') + 1) {
        g_autofree char *file = g_strdup_printf("%.*s.gitignore", (int)(rest - path), path);
        size_t size;
        g_autofree char *text = file_read(file, TREE_IGNORE_MAX_SIZE, &size, NULL);
        if (text) {
            add_outer_rules(workspace->baseline, rest, text);
            rules = tree_ignore_push(rules, text, rest > from_top ? rest - from_top - 1 : 0, "");
        }
        g_autofree char *next = g_strndup(from_top, (size_t)(strchr(rest, '/') - from_top));
        ignored |= tree_ignore_matches(rules, next, true);
    }
    tree_ignore_pop(rules, NULL);
    /* Such as a project in a home folder that is kept in git: it is no part of that repository. */
    if (ignored)
        g_ptr_array_set_size(workspace->baseline->ignores, 0);
    else if (*from_top)
        workspace->outer_repository = g_strdup(repository->top);
}

/* Deals with a .git in the folder that the walk is in, if that is a nested repository's top. */
static bool enter_nested(Walk *walk, int folder, TreeIgnore **rules, GError **error)
{
    if (!walk->path.length || faccessat(folder, ".git", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    g_autofree char *top = g_build_filename(walk->workspace->root->path, walk->path.text, NULL);
    g_autoptr(Repository) repository = NULL;
    if (!repository_find(top, &repository, error))
        return false;
    if (!repository || strcmp(repository->top, top) != 0)
        return true;
    g_autofree char *text = repository_ignore_rules(repository);
    *rules = tree_ignore_push(*rules, text, walk->path.length, "");
    add_item(walk, g_build_filename(walk->path.text, ".git", NULL), g_steal_pointer(&repository));
    return add_tracked(walk, top, error);
}

/* A git folder by another name has settings and logs like any other. */
static bool is_git_folder(int parent, const char *name)
{
    static const char *const parts[] = { "HEAD", "objects", "refs" };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_build_filename(name, parts[i], NULL);
        if (faccessat(parent, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
    }
    return true;
}

/* A reason that neither git nor --copy overrides. */
static OutReason firm_reason(const Walk *walk, int parent, const char *name,
                             const struct stat *info)
{
    bool is_folder = S_ISDIR(info->st_mode);
    if (tree_same_file(info, &walk->workspace->root->state))
        return OUT_STATE;
    if (tree_ignore_matches(walk->excluded, walk->path.text, is_folder))
        return OUT_EXCLUDED;
    if (!S_ISLNK(info->st_mode) && (!(is_folder || S_ISREG(info->st_mode)) ||
                                    faccessat(parent, name, is_folder ? R_OK | X_OK : R_OK, 0) < 0))
        return OUT_SPECIAL;
    return NO_REASON;
}

static OutReason usual_reason(const Walk *walk, int parent, const char *name, bool is_folder,
                              const TreeIgnore *rules)
{
    if (g_str_has_prefix(name, ".env"))
        return OUT_ENV;
    if (tree_ignore_matches(rules, walk->path.text, is_folder) ||
        (walk->stays_out && g_tree_lookup_node(walk->stays_out, walk->path.text)))
        return OUT_IGNORED;
    return is_folder && is_git_folder(parent, name) ? OUT_GIT : NO_REASON;
}

static bool check_size(const Walk *walk, GError **error)
{
    if (walk->entries <= WORKSPACE_MAX_ENTRIES && walk->workspace->size <= WORKSPACE_MAX_BYTES)
        return true;
    g_autofree char *limit = text_format_size(WORKSPACE_MAX_BYTES);
    return fail(error, "workspace.too_large",
                "%s holds more than %d files or %s; the count stopped at %s\nLeave out what is "
                "large with --exclude GLOB, or use --workspace DIR, --live or --no-workspace.",
                walk->workspace->root->path, WORKSPACE_MAX_ENTRIES, limit, walk->path.text);
}

static bool cannot_read(const Walk *walk, GError **error)
{
    return fail(error, "workspace.failed",
                "cannot read %s/%s: %s\nLeave it out with --exclude GLOB.",
                walk->workspace->root->path, walk->path.text, g_strerror(errno));
}

static bool walk_folder(Walk *walk, int parent, const char *name, TreeIgnore *rules,
                        OutReason inherited, GError **error);

/* NOLINTNEXTLINE(misc-no-recursion): the depth of a path is limited. */
static bool walk_item(Walk *walk, int parent, const char *name, TreeIgnore *rules,
                      OutReason inherited, GError **error)
{
    const char *path = walk->path.text;
    struct stat info;
    errno = ENAMETOOLONG;
    if (!tree_path_is_valid(path) || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || cannot_read(walk, error);
    bool is_folder = S_ISDIR(info.st_mode);
    walk->entries++;
    if (strcmp(name, ".gitignore") == 0 && S_ISREG(info.st_mode) &&
        (size_t)info.st_size > TREE_IGNORE_MAX_SIZE)
        return fail(error, "workspace.too_large",
                    "%s is over %zu MiB, so what it ignores cannot be left out\nShorten it.", path,
                    TREE_IGNORE_MAX_SIZE >> 20);

    OutReason firm = firm_reason(walk, parent, name, &info), usual = inherited;
    if (usual == NO_REASON && (is_folder || !g_tree_lookup_node(walk->tracked, path)))
        usual = usual_reason(walk, parent, name, is_folder, rules);
    if (path_map_covering(walk->copied, path) ||
        (is_folder && g_tree_lookup_node(walk->tracked, path)))
        usual = NO_REASON;
    if (firm == OUT_STATE && holds(walk->tracked, path))
        return fail(error, "workspace.denied",
                    "git tracks kosa8's state folder, %s, so the history holds its keys\nRemove it "
                    "from git, and set KOSA8_HOME to a new folder outside the repository.",
                    path);
    if (firm != NO_REASON ||
        (usual != NO_REASON && !holds(walk->tracked, path) && !holds(walk->copied, path))) {
        leave_out(walk, firm != NO_REASON ? firm : usual, is_folder);
        return check_size(walk, error);
    }
    add_item(walk, g_strdup(path), NULL);
    walk->workspace->size += is_folder ? 0 : (uint64_t)info.st_size;
    return check_size(walk, error) &&
           (!is_folder || walk_folder(walk, parent, name, rules, usual, error));
}

/* NOLINTNEXTLINE(misc-no-recursion): as above. */
static bool walk_folder(Walk *walk, int parent, const char *name, TreeIgnore *rules,
                        OutReason inherited, GError **error)
{
    auto_folder folder = tree_open_folder(parent, name);
    if (!folder)
        return cannot_read(walk, error);
    size_t length = walk->path.length;
    TreeIgnore *here = rules;
    bool ok = enter_nested(walk, dirfd(folder), &here, error);
    here = tree_ignore_push_folder(here, dirfd(folder), length);
    for (const struct dirent *item; ok && (item = tree_read_folder(folder));) {
        if (g_ascii_strcasecmp(item->d_name, ".git") == 0)
            continue;
        ok = (tree_path_push(&walk->path, item->d_name) || cannot_read(walk, error)) &&
             walk_item(walk, dirfd(folder), item->d_name, here, inherited, error);
        tree_path_cut(&walk->path, length);
    }
    ok = ok && (errno == 0 || cannot_read(walk, error));
    tree_ignore_pop(here, rules);
    return ok;
}

static bool add_copied(Walk *walk, const char *typed, GError **error)
{
    const Root *root = walk->workspace->root;
    g_autofree char *path = root_parse_path(root, typed, error);
    if (!path)
        return false;
    g_autofree char *slashed = g_strconcat("/", path, "/", NULL);
    if (!*path || strstr(slashed, "/.git/") ||
        (root->state_path && tree_path_is_within(path, root->state_path)))
        return fail(error, "workspace.denied",
                    "--copy cannot name the whole workspace, a .git or the state folder, as '%s' "
                    "does\nName the ignored files or folders that the sandbox needs.",
                    typed);
    const char *name;
    auto_fd parent = root_open_parent(root, path, false, &name);
    if (parent < 0 || faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(error, "file.not_found", "--copy %s: %s\nGive a path from the top of %s.",
                    typed, tree_strerror(errno), root->path);
    g_tree_insert(walk->copied, g_steal_pointer(&path), NULL);
    return true;
}

static bool add_excluded(Workspace *workspace, const char *glob, GError **error)
{
    if (!*glob || strchr(glob, '\n'))
        return fail(error, "usage.invalid",
                    "--exclude takes one pattern\nFor example: --exclude '*.log'");
    const char *relative = root_relative(workspace->root, glob);
    if (!relative && g_str_has_prefix(glob, "./"))
        relative = glob + 2;
    const char *before = relative ? "/" : glob[0] == '#' ? "\\" : "";
    g_string_append_printf(workspace->baseline->excludes, "%s%s\n", before, relative ?: glob);
    return true;
}

static bool walk_root(Walk *walk, GError **error)
{
    Workspace *workspace = walk->workspace;
    g_autoptr(Repository) repository = NULL;
    if (!repository_find(workspace->root->path, &repository, error))
        return false;
    if (!repository && is_git_folder(workspace->root->fd, "."))
        return fail(error, "workspace.denied",
                    "%s is a bare repository, with no files to work on\nUse a clone of it.",
                    workspace->root->path);
    if (repository && (strcmp(repository->top, "/") == 0 ||
                       tree_path_is_within(workspace->root->path, repository->top))) {
        inherit_rules(workspace, repository);
        if (!add_tracked(walk, workspace->root->path, error))
            return false;
        workspace->baseline->has_git = strcmp(repository->top, workspace->root->path) == 0;
        if (workspace->baseline->has_git)
            add_item(walk, g_strdup(".git"), g_steal_pointer(&repository));
    }
    TreeIgnore *rules = baseline_ignored(workspace->baseline);
    walk->excluded = tree_ignore_push(NULL, workspace->baseline->excludes->str, 0, "");
    bool ok = walk_folder(walk, workspace->root->fd, ".", rules, NO_REASON, error);
    tree_ignore_pop(walk->excluded, NULL);
    tree_ignore_pop(rules, NULL);
    return ok;
}

static void clear_item(void *data)
{
    SurveyItem *item = data;
    g_free(item->path);
    repository_free(item->repository);
}

static Workspace *workspace_new(Root *root)
{
    Workspace *workspace = g_new0(Workspace, 1);
    workspace->root = root;
    workspace->items = g_array_new(FALSE, FALSE, sizeof(SurveyItem));
    g_array_set_clear_func(workspace->items, clear_item);
    for (int i = 0; i < OUT_REASON_COUNT; i++)
        workspace->left_out[i] = g_ptr_array_new_with_free_func(g_free);
    workspace->absent = path_map_new(NULL);
    workspace->baseline = baseline_new();
    return workspace;
}

Workspace *workspace_survey(const char *folder, const char *const *copy, const char *const *exclude,
                            GError **error)
{
    g_autoptr(Workspace) workspace = workspace_new(root_open(folder, error));
    if (!workspace->root)
        return NULL;
    g_autoptr(GTree) tracked = path_map_new(NULL);
    Walk walk = { workspace, tracked, workspace->baseline->copied };
    for (; copy && *copy; copy++)
        if (!add_copied(&walk, *copy, error))
            return NULL;
    for (; exclude && *exclude; exclude++)
        if (!add_excluded(workspace, *exclude, error))
            return NULL;
    return walk_root(&walk, error) ? g_steal_pointer(&workspace) : NULL;
}

Workspace *workspace_survey_again(Root *root, const Baseline *earlier, GError **error)
{
    g_autoptr(Workspace) workspace = workspace_new(root);
    g_string_assign(workspace->baseline->excludes, earlier->excludes->str);
    g_autoptr(GTree) tracked = path_map_new(NULL);
    Walk walk = { workspace, tracked, earlier->copied, earlier->left_out };
    return walk_root(&walk, error) ? g_steal_pointer(&workspace) : NULL;
}

void workspace_free(Workspace *workspace)
{
    if (!workspace)
        return;
    root_free(workspace->root);
    g_array_unref(workspace->items);
    for (int i = 0; i < OUT_REASON_COUNT; i++)
        g_ptr_array_unref(workspace->left_out[i]);
    g_tree_unref(workspace->absent);
    g_free(workspace->outer_repository);
    baseline_free(workspace->baseline);
    g_free(workspace);
}

const char *workspace_root(const Workspace *workspace)
{
    return workspace->root->path;
}
