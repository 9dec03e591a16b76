#include "cli/workspace/quarantine.h"

#include <unistd.h>

#include "cli/workspace/unshown.h"

#define MAX_NAME_TRIES 1000
#define MAX_SOURCE_LENGTH 100

struct Quarantine {
    const Repository *repository;
    const Staging *staging;
    char *folder;
    Confinement *confinement;
    GString *not_host; /* "^COMMIT" for each tip that the host has */
    GTree *ignored;    /* the host's ignored files now; the value is set for a whole folder */
};

static GitCall quarantined(const Quarantine *quarantine, GitCall call)
{
    static const char *const variables[] = { "GIT_DIR=.", NULL };
    call.folder = quarantine->folder;
    call.confinement = quarantine->confinement;
    call.variables = variables;
    return call;
}

static GString *in_quarantine(const Quarantine *quarantine, GitCall call, const char *const *words,
                              GError **error)
{
    call = quarantined(quarantine, call);
    return git_run(&call, words, error);
}

static GString *on_host(const Quarantine *quarantine, GitCall call, const char *const *words,
                        GError **error)
{
    call.folder = quarantine->repository->top;
    return git_run(&call, words, error);
}

/* The host's objects may be read, with any that it borrows; only our folder may be written. */
static bool confine(Quarantine *quarantine, const char *objects, GError **error)
{
    g_autofree char *alternates = g_build_filename(objects, "info/alternates", NULL);
    g_autoptr(GString) facts =
        g_file_test(alternates, G_FILE_TEST_EXISTS)
            ? on_host(quarantine, (GitCall){ 0 }, WORDS("count-objects", "-v"), error)
            : g_string_new(NULL);
    if (!facts || !(quarantine->confinement = git_confinement(error)))
        return false;
    confinement_allow_path(quarantine->confinement, quarantine->folder, CONFINE_WRITE);
    confinement_allow_path(quarantine->confinement, objects, CONFINE_READ);
    size_t cursor = 0;
    for (char *line; (line = git_next(facts, &cursor, '\n'));)
        if (g_str_has_prefix(line, "alternate: "))
            confinement_allow_path(quarantine->confinement, line + strlen("alternate: "),
                                   CONFINE_READ);
    return true;
}

static bool list_ignored(Quarantine *quarantine, GError **error)
{
    g_autoptr(GString) list = on_host(
        quarantine, (GitCall){ 0 },
        WORDS("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
        error);
    size_t cursor = 0;
    for (char *path; list && (path = git_next(list, &cursor, '\0'));) {
        bool is_folder = g_str_has_suffix(path, "/");
        g_tree_insert(quarantine->ignored, g_strndup(path, strlen(path) - is_folder),
                      is_folder ? quarantine : NULL);
    }
    return list != NULL;
}

Quarantine *quarantine_new(const Repository *repository, const Staging *staging, GError **error)
{
    g_autoptr(Quarantine) quarantine = g_new(Quarantine, 1);
    *quarantine = (Quarantine){ repository,
                                staging,
                                g_build_filename(staging->path, "quarantine", NULL),
                                NULL,
                                g_string_new(NULL),
                                path_map_new(NULL) };
    g_autofree char *objects = g_build_filename(repository->common_folder, "objects", NULL);
    if (!repository_make_twin(repository, quarantine->folder, "[core]\n\tbare = true\n", error) ||
        !twin_write(quarantine->folder, "objects/info/alternates", objects, error) ||
        !confine(quarantine, objects, error) || !list_ignored(quarantine, error))
        return NULL;
    g_autoptr(GString) tips =
        on_host(quarantine, (GitCall){ 0 }, WORDS("rev-list", "--no-walk", "--all"), error);
    size_t cursor = 0;
    for (char *tip; tips && (tip = git_next(tips, &cursor, '\n'));)
        g_string_append_printf(quarantine->not_host, "^%s\n", tip);
    return tips ? g_steal_pointer(&quarantine) : NULL;
}

void quarantine_free(Quarantine *quarantine)
{
    if (!quarantine)
        return;
    g_free(quarantine->folder);
    confinement_free(quarantine->confinement);
    g_string_free(quarantine->not_host, TRUE);
    g_tree_unref(quarantine->ignored);
    g_free(quarantine);
}

GString *quarantine_request(const Quarantine *quarantine, const ChangeSet *set, GError **error)
{
    /* Only commits that the guest was told of, and that the host has not lost since. */
    g_autoptr(GString) request = g_string_new(NULL);
    if (!repository_exclude_commits(quarantine->repository, set->baseline->known, request, error))
        return NULL;
    for (guint i = 0; i < set->branches->len; i++)
        g_string_append_printf(request, "%s\n", ((Branch *)set->branches->pdata[i])->tip);
    return g_steal_pointer(&request);
}

static GString *range_of(const Quarantine *quarantine, const Branch *branch)
{
    GString *range = g_string_new(quarantine->not_host->str);
    g_string_append_printf(range, "%s\n", branch->tip);
    return range;
}

/* Against every parent, so that a merge hides nothing. */
static bool list_paths(const Quarantine *quarantine, Branch *branch, const GString *commits,
                       GError **error)
{
    g_autoptr(GString) list =
        in_quarantine(quarantine, (GitCall){ .input = commits },
                      WORDS("diff-tree", "--stdin", "-r", "-m", "--root", "--raw", "-z",
                            "--no-commit-id", "--no-renames", "--ignore-submodules=none"),
                      error);
    size_t cursor = 0;
    for (char *facts, *path; list && (facts = git_next(list, &cursor, '\0'));) {
        Reader modes = reader_of(facts, strlen(facts));
        if (!(path = git_next(list, &cursor, '\0')) || !reader_literal(&modes, ":") ||
            !reader_skip(&modes, strlen("100644 ")) || !tree_path_is_valid(path) ||
            g_tree_nnodes(branch->paths) >= CHANGES_MAX_ENTRIES)
            return fail(error, "git.damaged", "its paths are too long or too many");
        bool is_link = reader_literal(&modes, "120000") || g_tree_lookup(branch->paths, path);
        g_tree_insert(branch->paths, g_strdup(path), is_link ? branch : NULL);
    }
    return list != NULL;
}

static bool inspect(const Quarantine *quarantine, Branch *branch, GError **error)
{
    g_autoptr(GString) type =
        in_quarantine(quarantine, (GitCall){ 0 }, WORDS("cat-file", "-t", branch->tip), error);
    if (!type || strcmp(type->str, "commit\n") != 0)
        return type && fail(error, "git.damaged", "its tip is not a commit");
    g_autoptr(GString) range = range_of(quarantine, branch);
    GitCall call = { .input = range };
    g_autoptr(GString) whole = in_quarantine(
        quarantine, call, WORDS("rev-list", "--objects", "--quiet", "--stdin"), error);
    g_autoptr(GString) commits =
        whole ? in_quarantine(quarantine, call, WORDS("rev-list", "--stdin"), error) : NULL;
    if (!commits)
        return false;
    if (commits->len / (strlen(branch->tip) + 1) > QUARANTINE_MAX_COMMITS)
        return fail(error, "git.too_large", "it has more than %d new commits",
                    QUARANTINE_MAX_COMMITS);
    g_autoptr(GString) log = in_quarantine(
        quarantine, call,
        WORDS("rev-list", "--oneline", "--abbrev=12", "--encoding=none", "--stdin"), error);
    size_t cursor = 0;
    for (char *line; log && (line = git_next(log, &cursor, '\n'));)
        g_ptr_array_add(branch->log, g_strndup(line, 200));
    return log && list_paths(quarantine, branch, commits, error);
}

/* A checkout overwrites an ignored file without a word. */
static const char *checkout_danger(const Quarantine *quarantine, const ChangeSet *set,
                                   const char *path)
{
    if (path_map_covering(set->baseline->left_out, path) ||
        path_map_first(set->baseline->left_out, path))
        return "the host's own was left out of the sandbox";
    GTreeNode *ignored = path_map_covering(quarantine->ignored, path);
    Version host;
    if (ignored ? !g_tree_node_value(ignored) || !root_look(set->root, path, &host) ||
                      host.kind != TREE_GONE
                : path_map_first(quarantine->ignored, path) != NULL)
        return "a checkout would overwrite the host's ignored file";
    return NULL;
}

static void judge_paths(const Quarantine *quarantine, Branch *branch, const ChangeSet *set,
                        Sensitive *sensitive)
{
    for (GTreeNode *node = g_tree_node_first(branch->paths); node; node = g_tree_node_next(node))
        sensitive_add_file(sensitive, g_tree_node_key(node));
    branch->verdict = branch->log->len ? VERDICT_APPLY : VERDICT_SAME;
    for (GTreeNode *node = g_tree_node_first(branch->paths); node; node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node), *forbidden = changes_forbidden(set, path);
        const char *danger = sensitive_reason(sensitive, path, g_tree_node_value(node));
        danger = danger ?: checkout_danger(quarantine, set, path);
        if (!forbidden && (!danger || branch->held_path || sensitive_is_allowed(sensitive, path)))
            continue;
        g_free(branch->reason);
        branch->reason = g_strdup_printf("a commit changes %s (%s)", path, forbidden ?: danger);
        branch->verdict = forbidden ? VERDICT_REFUSED : VERDICT_HELD;
        if (forbidden)
            return;
        branch->held_path = g_strdup(path);
    }
}

static bool is_taken(const ChangeSet *set, const char *name)
{
    for (guint i = 0; i < set->branches->len; i++)
        if (g_strcmp0(((Branch *)set->branches->pdata[i])->destination, name) == 0)
            return true;
    return false;
}

static char *usual_name(const Branch *branch, const char *sandbox)
{
    if (strcmp(branch->source, "HEAD") == 0)
        return g_strconcat("kosa8/", sandbox, NULL);
    g_autofree char *source = g_strndup(branch->source, MAX_SOURCE_LENGTH);
    g_strcanon(source, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_", '-');
    return g_strconcat("kosa8/", sandbox, "+", source, NULL);
}

/* A branch only ever moves forward, and never under a checkout; otherwise the next name is used. */
static bool choose_name(const Quarantine *quarantine, const ChangeSet *set, Branch *branch,
                        const char *sandbox, GError **error)
{
    g_autofree char *usual = usual_name(branch, sandbox);
    for (int attempt = 1; attempt <= MAX_NAME_TRIES; attempt++) {
        g_autofree char *name =
            attempt == 1 ? g_strdup(usual) : g_strdup_printf("%s@%d", usual, attempt);
        g_autofree char *ref = g_strconcat("refs/heads/", name, NULL);
        g_autoptr(GString) present =
            on_host(quarantine, (GitCall){ 0 },
                    WORDS("for-each-ref", "--format=%(objectname)%(worktreepath)", ref), error);
        if (!present)
            return false;
        g_strchomp(present->str);
        g_autoptr(GString) forward =
            strlen(present->str) == strlen(branch->tip)
                ? in_quarantine(quarantine, (GitCall){ 0 },
                                WORDS("merge-base", "--is-ancestor", present->str, branch->tip),
                                NULL)
                : NULL;
        if ((forward || !present->len) && !is_taken(set, name)) {
            branch->destination = g_steal_pointer(&name);
            branch->replaced = forward ? g_strdup(present->str) : NULL;
            return true;
        }
    }
    return fail(error, "git.conflict", "no name like %s is free", usual);
}

void quarantine_judge(Quarantine *quarantine, int pack, ChangeSet *set, Sensitive *sensitive,
                      const char *sandbox)
{
    g_autoptr(GError) bad_pack = NULL;
    lseek(pack, 0, SEEK_SET);
    g_autoptr(GString) checked =
        in_quarantine(quarantine, (GitCall){ .input_fd = pack },
                      WORDS("index-pack", "--strict", "--stdin"), &bad_pack);
    for (guint i = 0; i < set->branches->len; i++) {
        Branch *branch = set->branches->pdata[i];
        g_autoptr(GError) error = NULL;
        if (checked && inspect(quarantine, branch, &error) &&
            choose_name(quarantine, set, branch, sandbox, &error)) {
            judge_paths(quarantine, branch, set, sensitive);
            unshown_find(quarantined(quarantine, (GitCall){ 0 }), set, branch);
        } else {
            branch->verdict = VERDICT_REFUSED;
            branch->reason = error_cause(bad_pack ?: error);
        }
    }
}

bool quarantine_release(const Quarantine *quarantine, Branch *branch, GError **error)
{
    auto_fd pack = staging_file(quarantine->staging, error);
    g_autoptr(GString) range = range_of(quarantine, branch);
    g_autoptr(GString) packed =
        pack < 0 ? NULL
                 : in_quarantine(quarantine, (GitCall){ .input = range, .output_fd = pack },
                                 WORDS("pack-objects", "-q", "--revs", "--stdout"), error);
    if (!packed)
        return false;
    lseek(pack, 0, SEEK_SET);
    const char *top = quarantine->repository->top;
    g_autofree char *ref = g_strconcat("refs/heads/", branch->destination, NULL);
    branch->written = git_do(&(GitCall){ top, .input_fd = pack },
                             WORDS("index-pack", "--strict", "--stdin"), error) &&
                      git_do(&(GitCall){ top },
                             WORDS("update-ref", "--no-deref", "-m", "kosa8 apply", ref,
                                   branch->tip, branch->replaced ?: ""),
                             error);
    return branch->written;
}
