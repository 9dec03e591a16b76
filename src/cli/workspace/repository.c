#include "cli/workspace/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "channel/wire/tree_ignore.h"

static bool has_git_at_or_above(const char *folder)
{
    for (g_autofree char *at = g_strdup(folder);;) {
        g_autofree char *git = g_strconcat(at, "/.git", NULL);
        char *slash = strrchr(at, '/');
        if (access(git, F_OK) == 0)
            return true;
        if (!slash)
            return false;
        *slash = '\0';
    }
}

static void clear_setting(void *data)
{
    GitSetting *setting = data;
    g_free(setting->origin);
    g_free(setting->key);
    g_free(setting->value);
}

static bool read_settings(Repository *repository, GError **error)
{
    g_autoptr(GString) list = git_run(&(GitCall){ repository->top },
                                      WORDS("config", "--list", "-z", "--show-origin"), error);
    size_t cursor = 0;
    for (char *origin, *value; list && (origin = git_next(list, &cursor, '\0')) &&
                               (value = git_next(list, &cursor, '\0'));) {
        const char *key = strsep(&value, "\n");
        GitSetting setting = { NULL, g_strdup(key), g_strdup(value ?: "true") };
        if (g_str_has_prefix(origin, "file:"))
            setting.origin = g_canonicalize_filename(origin + strlen("file:"), repository->top);
        g_array_append_val(repository->settings, setting);
    }
    return list != NULL;
}

bool repository_find(const char *folder, Repository **ret, GError **error)
{
    *ret = NULL;
    if (!has_git_at_or_above(folder))
        return true;
    g_autoptr(GError) failure = NULL;
    g_autoptr(GString) facts =
        git_run(&(GitCall){ folder },
                WORDS("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir",
                      "--git-common-dir", "--show-object-format"),
                &failure);
    if (!facts) {
        if (strstr(failure->message, "not a git repository"))
            return true;
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_auto(GStrv) lines = g_strsplit(facts->str, "\n", -1);
    if (g_strv_length(lines) != 5)
        return fail(error, "git.incompatible",
                    "cannot tell where the repository of %s is\nUse git 2.31 or later, in a folder "
                    "with no line break in its path.",
                    folder);
    g_autoptr(Repository) repository = g_new(Repository, 1);
    *repository = (Repository){ g_strdup(lines[0]), g_strdup(lines[1]), g_strdup(lines[2]),
                                g_strdup(lines[3]), g_array_new(FALSE, FALSE, sizeof(GitSetting)) };
    g_array_set_clear_func(repository->settings, clear_setting);
    if (!read_settings(repository, error))
        return false;
    *ret = g_steal_pointer(&repository);
    return true;
}

void repository_free(Repository *repository)
{
    if (!repository)
        return;
    g_free(repository->top);
    g_free(repository->git_folder);
    g_free(repository->common_folder);
    g_free(repository->object_format);
    g_array_unref(repository->settings);
    g_free(repository);
}

const char *repository_setting(const Repository *repository, const char *key)
{
    for (guint i = repository->settings->len; i-- > 0;) {
        const GitSetting *setting = &g_array_index(repository->settings, GitSetting, i);
        if (strcmp(setting->key, key) == 0)
            return setting->value;
    }
    return NULL;
}

char *setting_path(const char *value, const char *relative_to)
{
    if (g_str_has_prefix(value, "~/"))
        return g_build_filename(g_get_home_dir(), value + 2, NULL);
    return g_path_is_absolute(value) ? g_strdup(value) : g_build_filename(relative_to, value, NULL);
}

char *repository_ignore_rules(const Repository *repository)
{
    const char *chosen = repository_setting(repository, "core.excludesfile");
    g_autofree char *personal = chosen
                                    ? setting_path(chosen, repository->top)
                                    : g_build_filename(g_get_user_config_dir(), "git/ignore", NULL);
    g_autofree char *local = g_build_filename(repository->common_folder, "info/exclude", NULL);
    g_autofree char *first = file_read_text(personal, TREE_IGNORE_MAX_SIZE, NULL);
    g_autofree char *second = file_read_text(local, TREE_IGNORE_MAX_SIZE, NULL);
    size_t size;
    /* git does not mind another encoding, and dropping the rules would let ignored files in. */
    first = first ?: file_read(personal, TREE_IGNORE_MAX_SIZE, &size, NULL);
    second = second ?: file_read(local, TREE_IGNORE_MAX_SIZE, &size, NULL);
    return g_strconcat(first ?: "", "\n", second ?: "", "\n", NULL);
}

bool repository_exclude_commits(const Repository *repository, const GString *commits,
                                GString *range, GError **error)
{
    g_autoptr(GString) found = git_run(&(GitCall){ repository->top, .input = commits },
                                       WORDS("cat-file", "--batch-check=%(objectname)"), error);
    size_t cursor = 0;
    for (char *line; found && (line = git_next(found, &cursor, '\n'));)
        if (!strchr(line, ' '))
            g_string_append_printf(range, "^%s\n", line);
    return found != NULL;
}

static int create_with_parents(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    return g_mkdir_with_parents(parent, 0755) < 0
               ? -1
               : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
}

bool twin_write(const char *folder, const char *name, const char *text, GError **error)
{
    auto_fd fd = create_with_parents(folder, name);
    return (fd >= 0 && fd_write_all(fd, text, strlen(text), DEADLINE_NEVER)) ||
           fail_errno(error, "cannot write %s/%s", folder, name);
}

bool twin_copy(const char *from_folder, const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(from_folder, name, NULL);
    auto_fd from = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (from < 0 || fstat(from, &info) < 0)
        return errno == ENOENT || fail_errno(error, "cannot read %s", path);
    auto_fd to = create_with_parents(folder, name);
    ssize_t size = -1;
    while (to >= 0 && (size = sendfile(to, from, NULL, 1 << 30)) > 0)
        continue;
    return (size == 0 && futimens(to, (struct timespec[]){ info.st_mtim, info.st_mtim }) == 0) ||
           fail_errno(error, "cannot copy %s", path);
}

bool repository_make_twin(const Repository *repository, const char *folder, const char *settings,
                          GError **error)
{
    static const char *const folders[] = { "hooks", "objects/pack", "refs/heads", "refs/tags" };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folder, folders[i], NULL);
        if (g_mkdir_with_parents(path, 0755) < 0)
            return fail_errno(error, "cannot make %s", path);
    }
    bool sha1 = strcmp(repository->object_format, "sha1") == 0;
    g_autofree char *config = g_strconcat(
        sha1 ? "[core]\n\trepositoryformatversion = 0\n"
             : "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n",
        settings, NULL);
    return twin_write(folder, "config", config, error) &&
           twin_write(folder, "HEAD", "ref: refs/heads/main\n", error) &&
           twin_copy(repository->common_folder, folder, "shallow", error);
}
