#include "cli/workspace/git.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/paths.h"

static char *find_git(GError **error)
{
    return g_find_program_in_path("git")
               ?: fail_null(error, "git.not_found",
                            "this folder is in a git repository, but git is not installed\nInstall "
                            "git, or start with --no-workspace.");
}

Confinement *git_confinement(GError **error)
{
    g_autofree char *git = find_git(error);
    if (!git)
        return NULL;
    Confinement *confinement = confinement_new();
    confinement_allow_program(confinement, git);
    confinement_allow_path(confinement, "/dev/null", CONFINE_WRITE);
    confinement_allow_path(confinement, "/dev/urandom", CONFINE_READ);
    confinement_allow_calls(confinement, "chdir stat lstat mkdir link unlink rename fchmod "
                                         "faccessat2 umask");
    return confinement;
}

/* Variables that would point git at another repository, as they do inside a hook, are dropped. */
static char **environment_for(const GitCall *call)
{
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (char **each = environ; !call->confinement && *each; each++)
        if (g_str_has_prefix(*each, "GIT_")
                ? g_str_has_prefix(*each, "GIT_CONFIG_") || g_str_has_prefix(*each, "GIT_CEILING_")
                : !g_str_has_prefix(*each, "LC_ALL="))
            g_strv_builder_add(list, *each);
    if (call->confinement)
        g_strv_builder_add_many(list, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
                                "GIT_ALLOC_LIMIT=1g", NULL);
    g_strv_builder_add_many(list, "LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0",
                            "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_FLUSH=0", NULL);
    /* Some commands start git again, which must not then be the host's other version. */
    g_autofree char *bundled = paths_bundled("libexec");
    g_autofree char *helpers = g_strconcat("GIT_EXEC_PATH=", bundled, NULL);
    if (bundled)
        g_strv_builder_add(list, helpers);
    if (call->variables)
        g_strv_builder_addv(list, (const char **)call->variables);
    return g_strv_builder_end(list);
}

static Child *start(const GitCall *call, const char *const *words, const int fds[static 3],
                    GError **error)
{
    g_autofree char *git = find_git(error);
    if (!git)
        return NULL;
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    g_strv_builder_add_many(list, git, "-C", call->folder, "-c", "core.hooksPath=/dev/null", "-c",
                            "core.fsmonitor=", NULL);
    g_strv_builder_addv(list, (const char **)words);
    g_auto(GStrv) argv = g_strv_builder_end(list);
    g_auto(GStrv) environment = environment_for(call);
    ChildOptions options = { (const char *const *)argv, (const char *const *)environment, fds, 3,
                             call->confinement };
    return child_start(&options, error);
}

static int memory_file(const GString *content)
{
    auto_fd fd = memfd_create("git", MFD_CLOEXEC);
    return fd >= 0 && (!content || (fd_write_all(fd, content->str, content->len, DEADLINE_NEVER) &&
                                    lseek(fd, 0, SEEK_SET) == 0))
               ? fd_steal(&fd)
               : -1;
}

static bool collect(int fd, GString *output, Deadline deadline, GError **error)
{
    char buffer[16384];
    for (ssize_t size; (size = fd_read_some(fd, buffer, sizeof buffer, deadline)) != 0;) {
        if (size < 0)
            return fail_errno(error, "git did not finish");
        if (output->len + (size_t)size > GIT_MAX_OUTPUT)
            return fail(error, "git.too_large", "git printed more than %zu MiB",
                        GIT_MAX_OUTPUT >> 20);
        g_string_append_len(output, buffer, size);
    }
    return true;
}

GString *git_run(const GitCall *call, const char *const *words, GError **error)
{
    int ends[2] = { -1, -1 };
    auto_fd input = memory_file(call->input);
    auto_fd errors = memory_file(NULL);
    if (input < 0 || errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno_null(error, "cannot prepare to run git");
    auto_fd ours = ends[0];
    int fds[] = { call->input_fd > 0 ? call->input_fd : input,
                  call->output_fd > 0 ? call->output_fd : ends[1], errors };
    g_autoptr(Child) child = start(call, words, fds, error);
    close(ends[1]);

    Deadline deadline = deadline_in((int64_t)GIT_DEADLINE_MS);
    g_autoptr(GString) output = g_string_new(NULL);
    if (!child || !collect(ours, output, deadline, error))
        return NULL;
    if (child_wait(child, deadline) == 0)
        return g_steal_pointer(&output);
    char said[600] = "";
    if (pread(errors, said, sizeof said - 1, 0) <= 0)
        g_strlcpy(said, "it gave no reason", sizeof said);
    return fail_null(error, "git.failed", "git %s failed: %s", words[0],
                     g_strdelimit(g_strstrip(said), "\n\t", ' '));
}

bool git_do(const GitCall *call, const char *const *words, GError **error)
{
    g_autoptr(GString) output = git_run(call, words, error);
    return output != NULL;
}

char *git_next(GString *text, size_t *cursor, char end)
{
    Reader rest = reader_of(text->str + *cursor, text->len - *cursor), piece;
    if (!reader_until(&rest, (uint8_t)end, &piece))
        return NULL;
    char *start = text->str + *cursor;
    start[piece.left] = '\0';
    *cursor += piece.left + 1;
    return start;
}
