#include "cli/workspace/sensitive.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_LINKS_FOLLOWED 40
#define MAX_SEARCH_DEPTH 3

static const char git_reason[] = "git's hooks or settings";
static const char bare_reason[] = "part of a bare git repository";
static const char linked_reason[] = "reached from hooks or settings through a link";

/* A name counts in any folder, with all that is beneath it. */
static const struct {
    const char *reason, *names;
} groups[] = {
    { git_reason,
      " .git git~1 .gitmodules gitmod~1 .gitconfig .lfsconfig .husky .githooks "
      ".pre-commit-config.yaml .pre-commit-config.yml lefthook.yml lefthook.yaml "
      ".lefthook.yml .lefthook.yaml lefthook-local.yml .lefthook "
      "lefthook.toml lefthook.json .lefthook-local.yml .lefthook-local .huskyrc prek.toml " },
    { "version control's hooks or settings", " .hg .svn .jj .sl " },
    { "editor tasks or settings",
      " .vscode .idea .zed .fleet .helix .devcontainer .devcontainer.json .dir-locals.el "
      ".dir-locals-2.el .exrc .vimrc .nvimrc .nvim.lua .lazy.lua .run " },
    { "run by the shell on entering the folder",
      " .envrc .envrc.local .direnv .mise mise.toml .mise.toml mise.local.toml .mise.local.toml " },
    { "agent or MCP settings",
      " .claude .claude.json .mcp.json mcp.json .codex .cursor .gemini .windsurf .continue .kiro "
      ".roo .amazonq .opencode opencode.json opencode.jsonc .aider.conf.yml " },
    { "kosa8's own settings", " kosa8.yaml kosa8.yml " },
};

/* These count only from the top, since the folders above them hold ordinary files too. */
static const struct {
    const char *path, *reason;
} top_places[] = {
    { ".github/hooks", "agent or MCP settings" },
    { ".github/copilot", "agent or MCP settings" },
    { ".config/mise", "run by the shell on entering the folder" },
    { "mise/config.toml", "run by the shell on entering the folder" },
};

static const char bare_parts[] = " head config config.worktree commondir hooks objects refs info ";

struct Sensitive {
    const Root *root;
    GTree *places; /* folded path to reason */
    GTree *bare;   /* folded paths of folders, each followed by a slash */
    GTree *ways;   /* the links on the way to a place; not all that they lead to counts */
    GTree *allowed;
};

char *path_fold(const char *path)
{
    g_autofree char *valid = g_utf8_make_valid(path, -1);
    g_autofree char *normal = g_utf8_normalize(valid, -1, G_NORMALIZE_NFKD);
    g_autofree char *lower = g_utf8_casefold(normal, -1);
    GString *folded = g_string_new(NULL);
    bool in_stream = false; /* NTFS reads "name:stream" as "name". */
    for (const char *at = lower;; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == '\0' || c == '/' || c == '\\') {
            while (folded->len && strchr(". ", folded->str[folded->len - 1]))
                g_string_truncate(folded, folded->len - 1);
            if (c == '\0')
                return g_string_free(folded, FALSE);
            g_string_append_c(folded, '/');
            in_stream = false;
        } else if (!(in_stream |= c == ':') && g_unichar_type(c) != G_UNICODE_FORMAT) {
            g_string_append_unichar(folded, c);
        }
    }
}

Sensitive *sensitive_new(const Root *root)
{
    Sensitive *sensitive = g_new(Sensitive, 1);
    *sensitive = (Sensitive){ root, path_map_new(NULL), path_map_new(NULL), path_map_new(NULL),
                              path_map_new(NULL) };
    for (size_t i = 0; i < G_N_ELEMENTS(top_places); i++)
        g_tree_insert(sensitive->places, g_strdup(top_places[i].path),
                      (void *)top_places[i].reason);
    return sensitive;
}

void sensitive_free(Sensitive *sensitive)
{
    if (!sensitive)
        return;
    g_tree_unref(sensitive->places);
    g_tree_unref(sensitive->bare);
    g_tree_unref(sensitive->ways);
    g_tree_unref(sensitive->allowed);
    g_free(sensitive);
}

static bool is_listed(const char *list, const char *name)
{
    g_autofree char *spaced = g_strconcat(" ", name, " ", NULL);
    return !strchr(name, ' ') && strstr(list, spaced);
}

const char *sensitive_name_reason(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(groups); i++)
        if (is_listed(groups[i].names, name))
            return groups[i].reason;
    return g_str_has_suffix(name, ".code-workspace") ? "editor tasks or settings" : NULL;
}

static const char *own_reason(const Sensitive *sensitive, const char *folded)
{
    g_auto(GStrv) names = g_strsplit(folded, "/", -1);
    g_autoptr(GString) folder = g_string_new(NULL);
    for (char **name = names; *name; name++) {
        const char *reason = sensitive_name_reason(*name);
        if (reason)
            return reason;
        if (!name[1] && strcmp(*name, "head") == 0)
            return bare_reason;
        if (is_listed(bare_parts, *name) && g_tree_lookup_node(sensitive->bare, folder->str))
            return bare_reason;
        g_string_append_printf(folder, "%s/", *name);
    }
    GTreeNode *place = path_map_covering(sensitive->places, folded);
    if (!place && !strchr(folded, '/')) /* The root itself holds the hooks. */
        place = g_tree_lookup_node(sensitive->places, "");
    return place ? g_tree_node_value(place) : NULL;
}

const char *sensitive_reason(const Sensitive *sensitive, const char *path, bool is_link)
{
    g_autofree char *folded = path_fold(path);
    GTreeNode *way = path_map_covering(sensitive->ways, folded);
    if (!way && is_link) /* It would redirect what lies beneath. */
        way = path_map_first(sensitive->places, folded) ?: path_map_first(sensitive->ways, folded);
    return own_reason(sensitive, folded) ?: way ? g_tree_node_value(way) : NULL;
}

void sensitive_allow(Sensitive *sensitive, const char *path)
{
    g_tree_insert(sensitive->allowed, g_strdup(path), NULL);
}

bool sensitive_is_allowed(const Sensitive *sensitive, const char *path)
{
    GTreeNode *named = path_map_covering(sensitive->allowed, path);
    return named && (strcmp(g_tree_node_key(named), path) == 0 ||
                     sensitive_reason(sensitive, g_tree_node_key(named), false));
}

void sensitive_add_file(Sensitive *sensitive, const char *path)
{
    char *folded = path_fold(path);
    if (strcmp(folded, "head") == 0 || g_str_has_suffix(folded, "/head")) {
        folded[strlen(folded) - strlen("head")] = '\0';
        g_tree_insert(sensitive->bare, folded, NULL);
    } else {
        g_free(folded);
    }
}

static void add_to(GTree *map, const Root *root, const char *absolute, const char *reason)
{
    const char *relative = root_relative(root, absolute);
    if (relative)
        g_tree_insert(map, path_fold(relative), (void *)reason);
}

/* Like realpath(), but the end need not exist, and each link on the way is added too. */
static void add_resolved(Sensitive *sensitive, const char *absolute, const char *reason)
{
    g_autoptr(GString) rest = g_string_new(absolute);
    g_autofree char *reached = g_strdup("/");
    for (int links = 0; rest->len && links < MAX_LINKS_FOLLOWED;) {
        size_t length = strcspn(rest->str, "/");
        g_autofree char *name = g_strndup(rest->str, length);
        g_string_erase(rest, 0, (gssize)MIN(length + 1, rest->len));
        g_autofree char *next = g_canonicalize_filename(name, reached);
        g_autofree char *target = g_file_read_link(next, NULL);
        if (target) {
            links++;
            add_to(sensitive->ways, sensitive->root, next, reason);
            g_string_prepend(g_string_prepend_c(rest, '/'), target);
        }
        if (!target || target[0] == '/') {
            g_free(reached);
            reached = target ? g_strdup("/") : g_steal_pointer(&next);
        }
    }
    add_to(sensitive->places, sensitive->root, reached, reason);
}

/* Adds where `absolute` leads and, if it is a folder, where the links in it do. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` limits it. */
static void search_links(Sensitive *sensitive, const char *absolute, int depth)
{
    if (g_file_test(absolute, G_FILE_TEST_IS_SYMLINK))
        add_resolved(sensitive, absolute, linked_reason);
    g_autoptr(GDir) folder = depth ? g_dir_open(absolute, 0, NULL) : NULL;
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *child = g_build_filename(absolute, name, NULL);
        search_links(sensitive, child, depth - 1);
    }
}

static void add_git_path(Sensitive *sensitive, const char *value, const char *relative_to)
{
    g_autofree char *path = setting_path(value, relative_to);
    add_resolved(sensitive, path, git_reason);
    search_links(sensitive, path, 1);
}

/* A setting that names a program, such as a filter, may name one in the working tree. */
static void add_command(Sensitive *sensitive, const char *command, const char *top)
{
    g_auto(GStrv) words = g_strsplit_set(command, " \t!;|&\"'", -1);
    for (char **word = words; *word; word++) {
        g_autofree char *path = setting_path(*word, top);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            add_resolved(sensitive, path, git_reason);
    }
}

static bool names_command(const char *key)
{
    return g_str_has_prefix(key, "alias.") ||
           is_listed(" fsmonitor clean smudge process textconv command driver external helper "
                     "sshcommand editor pager program cmd askpass ",
                     strrchr(key, '.') ? strrchr(key, '.') + 1 : key);
}

void sensitive_add_repository(Sensitive *sensitive, const Repository *repository)
{
    add_resolved(sensitive, repository->common_folder, git_reason);
    add_git_path(sensitive, "hooks", repository->common_folder);
    for (guint i = 0; i < repository->settings->len; i++) {
        const GitSetting *setting = &g_array_index(repository->settings, GitSetting, i);
        g_autofree char *beside = g_path_get_dirname(setting->origin ?: repository->top);
        if (setting->origin && (i == 0 || g_strcmp0(setting->origin, setting[-1].origin) != 0))
            add_resolved(sensitive, setting->origin, git_reason);
        if (strcmp(setting->key, "core.hookspath") == 0 && *setting->value)
            add_git_path(sensitive, setting->value, repository->top);
        else if (g_str_has_prefix(setting->key, "include") &&
                 g_str_has_suffix(setting->key, ".path"))
            add_git_path(sensitive, setting->value, beside);
        else if (names_command(setting->key))
            add_command(sensitive, setting->value, repository->top);
    }
}

bool sensitive_add_link(Sensitive *sensitive, const char *path, const char *target)
{
    if (!sensitive_reason(sensitive, path, true))
        return false;
    int before = g_tree_nnodes(sensitive->places);
    g_autofree char *link = g_build_filename(sensitive->root->path, path, NULL);
    g_autofree char *folder = g_path_get_dirname(link);
    g_autofree char *absolute =
        target[0] == '/' ? g_strdup(target) : g_build_filename(folder, target, NULL);
    add_resolved(sensitive, absolute, linked_reason);
    return g_tree_nnodes(sensitive->places) > before;
}

static void search_path(Sensitive *sensitive, const char *path, int depth)
{
    g_autofree char *folded = path_fold(path);
    if (!own_reason(sensitive, folded))
        return;
    g_autofree char *absolute = g_build_filename(sensitive->root->path, path, NULL);
    search_links(sensitive, absolute, depth);
}

void sensitive_add_host_links(Sensitive *sensitive, const Baseline *baseline)
{
    for (size_t i = 0; i < G_N_ELEMENTS(top_places); i++)
        search_path(sensitive, top_places[i].path, MAX_SEARCH_DEPTH);
    /* The top is read afresh, for what was made there after the guest got its copy. */
    g_autoptr(GDir) top = g_dir_open(sensitive->root->path, 0, NULL);
    for (const char *name; top && (name = g_dir_read_name(top));)
        search_path(sensitive, name, strcmp(name, ".git") == 0 ? 0 : MAX_SEARCH_DEPTH);
    for (GTreeNode *node = g_tree_node_first(baseline->left_out); node;
         node = g_tree_node_next(node))
        search_path(sensitive, g_tree_node_key(node), MAX_SEARCH_DEPTH);
    for (GTreeNode *node = g_tree_node_first(baseline->versions); node;
         node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node);
        if (((const Version *)g_tree_node_value(node))->kind == TREE_LINK)
            search_path(sensitive, path, MAX_SEARCH_DEPTH);
        size_t length = strlen(path);
        if (length >= strlen("head") && g_ascii_strcasecmp(path + length - 4, "head") == 0)
            sensitive_add_file(sensitive, path);
    }
}
