#include "cli/workspace/guest_git.h"

#include "base/file.h"

/* The files keep their times but not their inodes; with these, git need not hash them again. */
static const char fixed_settings[] = "[core]\n\tcheckstat = minimal\n\ttrustctime = false\n";

static const char *const copied_settings[] = {
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.symlinks",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "remote.*.url",
    "remote.*.fetch",
    "branch.*.remote",
    "branch.*.merge",
    "submodule.*.url",
    "submodule.*.active",
    NULL,
};

char *guest_git_clean_url(const char *url)
{
    const char *separator = strstr(url, "://"), *at = strrchr(url, '@');
    if (strstr(url, "::") || strpbrk(url, " \t\n"))
        return NULL;
    if (!separator) /* A path, or user@host:path. */
        return at && memchr(url, ':', (size_t)(at - url)) ? NULL : g_strdup(url);

    const char *start = separator + strlen("://");
    size_t user_length = at && at >= start ? (size_t)(at - start) : 0;
    if ((at && at < start) || strcspn(start, "/?#") < user_length)
        return NULL;
    /* Over HTTPS the user's name is often the token. */
    bool keep_user = g_str_has_prefix(url, "ssh://") && !memchr(start, ':', user_length);
    const char *rest = at && !keep_user ? at + 1 : start;
    return g_strdup_printf("%.*s%.*s", (int)(start - url), url, (int)strcspn(rest, "?#"), rest);
}

static bool is_plain_name(const char *name)
{
    return !strpbrk(name, ":@\"\\\n");
}

static void add_setting(GString *config, const char *key, const char *value)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (!first)
        return;
    g_autofree char *section = g_strndup(key, (size_t)(first - key));
    g_autofree char *middle =
        first < last ? g_strndup(first + 1, (size_t)(last - first - 1)) : NULL;
    g_autofree char *shape = g_strconcat(section, middle ? ".*" : "", last, NULL);
    /* A URL may stand wherever the name of a remote can. */
    if (!g_strv_contains(copied_settings, shape) || (middle && !is_plain_name(middle)) ||
        (strcmp(last, ".remote") == 0 && !is_plain_name(value)))
        return;
    g_autofree char *clean = strcmp(last, ".url") ? g_strdup(value) : guest_git_clean_url(value);
    if (!clean)
        return;
    g_autoptr(GString) quoted = g_string_new(clean);
    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "\"", "\\\"", 0);
    g_string_replace(quoted, "\n", "\\n", 0);
    g_string_append_printf(config, middle ? "[%s \"%s\"]\n" : "[%s]%s\n", section, middle ?: "");
    g_string_append_printf(config, "\t%s = \"%s\"\n", last + 1, quoted->str);
}

static char *settings_for(const Repository *repository)
{
    GString *config = g_string_new(fixed_settings);
    if (!repository_setting(repository, "user.name"))
        add_setting(config, "user.name", g_getenv("GIT_AUTHOR_NAME") ?: "kosa8 agent");
    if (!repository_setting(repository, "user.email"))
        add_setting(config, "user.email", g_getenv("GIT_AUTHOR_EMAIL") ?: "agent@kosa8.invalid");
    for (guint i = 0; i < repository->settings->len; i++) {
        const GitSetting *setting = &g_array_index(repository->settings, GitSetting, i);
        if (!g_str_has_prefix(setting->key, "user.") ||
            setting->value == repository_setting(repository, setting->key))
            add_setting(config, setting->key, setting->value);
    }
    return g_string_free(config, FALSE);
}

static bool write_refs(const GitCall *git, const char *folder, GString *tips, GError **error)
{
    g_autoptr(GString) list =
        git_run(git,
                WORDS("for-each-ref", "--format=%(objectname) %(refname) %(*objectname) %(symref)",
                      "refs/heads", "refs/tags", "refs/remotes"),
                error);
    if (!list)
        return false;
    g_autoptr(GString) packed = g_string_new(NULL);
    size_t cursor = 0;
    for (char *line; (line = git_next(list, &cursor, '\n'));) {
        g_auto(GStrv) fields = g_strsplit(line, " ", 4);
        if (g_strv_length(fields) != 4)
            continue;
        g_string_append_printf(tips, *fields[2] ? "%s\n%s\n" : "%s\n%s", fields[0], fields[2]);
        g_autofree char *pointer = g_strconcat("ref: ", fields[3], "\n", NULL);
        if (!*fields[3])
            g_string_append_printf(packed, "%s %s\n", fields[0], fields[1]);
        else if (!twin_write(folder, fields[1], pointer, error))
            return false;
    }
    return twin_write(folder, "packed-refs", packed->str, error);
}

static bool write_head(const GitCall *git, const char *folder, GString *tips, GError **error)
{
    g_autoptr(GString) branch = git_run(git, WORDS("symbolic-ref", "-q", "HEAD"), NULL);
    if (branch)
        return twin_write(folder, "HEAD", g_string_prepend(branch, "ref: ")->str, error);
    g_autoptr(GString) commit = git_run(git, WORDS("rev-parse", "--verify", "HEAD"), error);
    if (commit)
        g_string_append(tips, commit->str);
    return commit && twin_write(folder, "HEAD", commit->str, error);
}

/* The blobs that are staged and so far in no commit. */
static bool add_staged(const GitCall *git, GString *wanted, GError **error)
{
    g_autoptr(GString) list =
        git_run(git,
                WORDS("diff", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames",
                      "--ignore-submodules=all", "--diff-filter=AMT"),
                error);
    size_t cursor = 0;
    for (char *facts;
         list && (facts = git_next(list, &cursor, '\0')) && git_next(list, &cursor, '\0');) {
        g_auto(GStrv) fields = g_strsplit(facts, " ", -1);
        if (g_strv_length(fields) == 5)
            g_string_append_printf(wanted, "%s\n", fields[3]);
    }
    return list != NULL;
}

static bool write_objects(const Repository *repository, const char *folder, const GString *wanted,
                          GError **error)
{
    /* With these, not even a temporary file is made in the user's repository. */
    g_autofree char *target = g_strconcat("GIT_OBJECT_DIRECTORY=", folder, "/objects", NULL);
    g_autofree char *quoted = g_strescape(repository->common_folder, NULL);
    g_autofree char *source =
        g_strconcat("GIT_ALTERNATE_OBJECT_DIRECTORIES=\"", quoted, "/objects\"", NULL);
    g_autofree char *name = g_build_filename(folder, "objects/pack/pack", NULL);
    GitCall git = { repository->top, WORDS(target, source), .input = wanted };
    /* Deltas that exist are kept, and none is searched for. A partial clone lacks some blobs. */
    return git_do(&git,
                  WORDS("pack-objects", "-q", "--revs", "--non-empty", "--delta-base-offset",
                        "--window=0", "--compression=1", "--missing=allow-any", name),
                  error);
}

static bool write_index(const Repository *repository, const char *folder, const GString *absent,
                        GError **error)
{
    g_autofree char *index = g_build_filename(folder, "index", NULL);
    if (!twin_copy(repository->git_folder, folder, "index", error))
        return false;
    if (!g_file_test(index, G_FILE_TEST_EXISTS))
        return true;
    /* The extensions that this drops refer to other files, or hold the host's paths. */
    g_autofree char *variable = g_strconcat("GIT_INDEX_FILE=", index, NULL);
    GitCall git = { repository->top, WORDS(variable), .input = absent };
    return git_do(&git,
                  WORDS("-c", "index.sparse=false", "-c", "core.splitIndex=false", "-c",
                        "core.untrackedCache=false", "update-index", "--force-write-index",
                        "--skip-worktree", "-z", "--stdin"),
                  error);
}

bool guest_git_outline(const Repository *repository, const char *folder, GString *tips,
                       GError **error)
{
    GitCall git = { repository->top };
    g_autofree char *settings = settings_for(repository);
    g_autofree char *ignored = repository_ignore_rules(repository);
    return repository_make_twin(repository, folder, settings, error) &&
           write_refs(&git, folder, tips, error) && write_head(&git, folder, tips, error) &&
           twin_write(folder, "info/exclude", ignored, error) &&
           twin_copy(repository->git_folder, folder, "info/sparse-checkout", error);
}

char *guest_git_head(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "HEAD", NULL);
    size_t size;
    g_autofree char *text = file_read(path, PATH_MAX, &size, error);
    return text ? g_strdup(g_strchomp(text) + (g_str_has_prefix(text, "ref: ") ? 5 : 0)) : NULL;
}

bool guest_git_build(const Repository *repository, const char *folder, const GString *absent,
                     const GString *had, GString *tips, GError **error)
{
    g_autoptr(GString) wanted = g_string_new(NULL);
    if (!guest_git_outline(repository, folder, wanted, error))
        return false;
    g_string_append(tips, wanted->str);
    if (had)
        return repository_exclude_commits(repository, had, wanted, error) &&
               write_objects(repository, folder, wanted, error);
    return add_staged(&(GitCall){ repository->top }, wanted, error) &&
           write_objects(repository, folder, wanted, error) &&
           write_index(repository, folder, absent, error);
}
