/* cp.c - copies files and folders between the host and a sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "channel/wire/tree_place.h"
#include "cli/command.h"
#include "cli/confined.h"
#include "cli/print.h"
#include "cli/workspace/sensitive.h"
#include "cli/workspace/staging.h"
#include "cli/workspace/tool.h"

typedef struct {
    char *sandbox, *guest_path;
    const char *host_path;
    bool follow_link;
    char source_name[NAME_MAX + 1];
    char *state_path;
    struct stat state;

    /* For a copy out of the sandbox. */
    TreePlace place;
    bool takes_file, takes_folder;
    int stream, parent;
    char *spared;    /* the latest of the host's .git that was left alone */
    char *sensitive; /* the first path that host tools may run */
} Copy;

static void copy_clear(Copy *copy)
{
    g_free(copy->sandbox);
    g_free(copy->guest_path);
    g_free(copy->state_path);
    g_free(copy->spared);
    g_free(copy->sensitive);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

static bool cannot_copy(const char *top, const char *path, GError **error)
{
    const char *code = errno == ENOENT   ? "file.not_found"
                       : errno == ENOSPC ? "disk.full"
                                         : "copy.failed";
    return fail(error, code, "%s%s%s: %s", top, *path ? "/" : "", path, tree_strerror(errno));
}

static bool check_outside_state(const Copy *copy, const char *path, GError **error)
{
    g_autofree char *resolved = realpath(path, NULL);
    if (resolved && tree_path_is_within(resolved, copy->state_path))
        return fail(error, "copy.denied",
                    "%s is within kosa8's state folder, which no sandbox may read or write", path);
    return true;
}

static void report_skipped(void)
{
    print_notice("skipped what is not a file, folder or link, or is kosa8's state folder");
}

static bool copy_to_guest(Copy *copy, GError **error)
{
    g_autofree char *source =
        copy->follow_link ? realpath(copy->host_path, NULL) : g_strdup(copy->host_path);
    struct stat info;
    if (!source || lstat(source, &info) < 0)
        return cannot_copy(copy->host_path, "", error);
    if (!S_ISLNK(info.st_mode) && !check_outside_state(copy, source, error))
        return false;

    const char *const args[] = { copy->guest_path, copy->source_name, NULL };
    g_autoptr(Tool) tool = tool_open(copy->sandbox, "/files/write", args, error);
    if (!tool)
        return false;
    TreeOut out;
    tree_out_begin(&out, tool_sink, tool);
    TreePack pack = { .out = &out, .avoid = copy->state };
    if (!(tree_pack(&pack, AT_FDCWD, source) && tree_out_end(&out)) && !tool_has_failed(tool))
        return cannot_copy(copy->host_path, pack.path.text, error);
    if (pack.skipped)
        report_skipped();
    return tool_finish(tool, -1, 0, error);
}

/* Merging the guest's .git into the host's would lose its refs and settings, and plant hooks. */
static bool wants_entry(void *context, const TreeEntry *entry)
{
    Copy *copy = context;
    if (entry->kind == TREE_NOTE || !*entry->path)
        return true;
    if (copy->spared && tree_path_is_within(entry->path, copy->spared))
        return false;
    const char *slash = strrchr(entry->path, '/');
    g_autofree char *name = path_fold(slash ? slash + 1 : entry->path);
    g_autofree char *landing = g_build_filename(copy->place.name, entry->path, NULL);
    struct stat info;
    if (strcmp(name, ".git") == 0 &&
        (fstatat(copy->parent, landing, &info, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)) {
        g_free(copy->spared);
        copy->spared = g_strdup(entry->path);
        return false;
    }
    if (!copy->sensitive && sensitive_name_reason(name))
        copy->sensitive = g_strdup(entry->path);
    return true;
}

static void report_cautions(const Copy *copy)
{
    if (copy->spared)
        print_notice("left the host's %s as it was; 'kosa8 apply' brings commits back",
                     copy->spared);
    if (copy->sensitive)
        print_notice("the copy holds files that tools on this host may run, such as %s; read them "
                     "first",
                     copy->sensitive);
}

/* Runs confined. */
static bool unpack_stream(void *context, GError **error)
{
    Copy *copy = context;
    TreeIn in;
    TreeEntry first;
    if (!tree_in_begin(&in, tree_source_fd, &copy->stream) || !tree_in_next(&in, &first))
        return cannot_copy(copy->guest_path, "", error);
    if (first.kind == TREE_FOLDER && !copy->takes_folder)
        return fail(error, "copy.conflict", "cannot copy the folder %s onto the file %s",
                    copy->guest_path, copy->host_path);
    if (first.kind != TREE_FOLDER && !copy->takes_file)
        return fail(error, "file.not_found", "there is no folder %s\nMake it first.",
                    copy->host_path);

    auto_fd parent = open(copy->place.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    copy->parent = parent;
    TreeUnpack unpack = { .parent = parent,
                          .name = copy->place.name,
                          .avoid = copy->state,
                          .wants = wants_entry,
                          .context = copy };
    bool skipped = false;
    umask(0);
    bool ok = (parent >= 0 && tree_unpack_rest(&unpack, &in, &first, &skipped)) ||
              cannot_copy(copy->host_path, in.path, error);
    if (skipped)
        report_skipped();
    report_cautions(copy);
    return ok;
}

/* The host alone decides where the copy lands; the guest says only whether it is a folder. */
static bool choose_place(Copy *copy, GError **error)
{
    TreePlace other;
    copy->takes_file = tree_place(copy->host_path, copy->source_name, false, false, &other);
    copy->takes_folder = tree_place(copy->host_path, copy->source_name, true, false, &copy->place);
    if (copy->takes_file)
        copy->place = other;
    else if (!copy->takes_folder && errno == ELOOP)
        return fail(error, "copy.denied",
                    "%s is a link, and an earlier copy may have made it\nTo write through it, "
                    "name it with a slash at the end.",
                    copy->host_path);
    struct stat info;
    if ((!copy->takes_file && !copy->takes_folder) || stat(copy->place.folder, &info) < 0)
        return cannot_copy(copy->host_path, "", error);
    return check_outside_state(copy, copy->place.folder, error);
}

static bool copy_from_guest(Copy *copy, GError **error)
{
    int ends[2];
    if (!choose_place(copy, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket pair");
    auto_fd ours = ends[0];
    auto_fd theirs = copy->stream = ends[1];
    ConfinedJob job = { unpack_stream, copy, copy->place.folder, CONFINE_WRITE, { theirs, -1 } };
    if (!confined_start(&job, error))
        return false;
    fd_close(&theirs);

    g_autoptr(GError) fetching = NULL;
    g_autoptr(GError) writing = NULL;
    const char *const args[] = { copy->guest_path, copy->follow_link ? "--follow-link" : NULL,
                                 NULL };
    g_autoptr(Tool) tool = tool_open(copy->sandbox, "/files/read", args, &fetching);
    bool fetched = tool && tool_finish(tool, ours, TREE_MAX_BYTES, &fetching);
    fd_close(&ours);
    bool written = confined_finish(&job, &writing);
    /* When one side fails the other does too; "host.io" is how we see the writer give up. */
    if (!fetched && (written || !error_is(fetching, "host.io")))
        g_propagate_error(error, g_steal_pointer(&fetching));
    else if (!written)
        g_propagate_error(error, g_steal_pointer(&writing));
    return fetched && written;
}

/* As in Docker, a colon counts only before any slash. */
static const char *colon_of(const char *word)
{
    const char *found = strpbrk(word, ":/");
    return found && *found == ':' && found > word && word[0] != '.' ? found : NULL;
}

static bool run_cp(Invocation *call, GError **error)
{
    g_auto(Copy) copy = { 0 };
    const Option options[] = {
        { "follow-link", 'L', OPTION_FLAG, &copy.follow_link, NULL,
          "If SOURCE is a link, copy what it points to" },
        { 0 },
    };
    if (!command_parse(call, options, 2, 2, error))
        return false;
    bool outwards = colon_of(call->args[0]) != NULL;
    const char *remote = call->args[outwards ? 0 : 1], *colon = colon_of(remote);
    copy.host_path = call->args[outwards ? 1 : 0];
    if (!colon || colon_of(copy.host_path))
        return command_misused(call, error, "exactly one of the two paths must be SANDBOX:PATH");
    if (!colon[1] || !*copy.host_path)
        return command_misused(call, error, "a path is empty");
    if (strcmp(copy.host_path, "-") == 0)
        return command_misused(call, error, "for a tar stream, run tar with 'kosa8 exec'");

    copy.sandbox = g_strndup(remote, (size_t)(colon - remote));
    copy.guest_path = g_strconcat(colon[1] == '/' ? "" : "/", colon + 1, NULL);
    copy.state_path = state_folder_resolved();
    if (stat(copy.state_path, &copy.state) < 0)
        copy.state = (struct stat){ 0 };
    if (!tree_source_name(outwards ? copy.guest_path : copy.host_path, copy.source_name))
        return cannot_copy(call->args[0], "", error);
    return outwards ? copy_from_guest(&copy, error) : copy_to_guest(&copy, error);
}

const Command cp_command = {
    .name = "cp",
    .summary = "Copy files and folders between the host and a sandbox",
    .usage = "[OPTIONS] SOURCE DESTINATION",
    .example = "kosa8 cp data.csv box:/tmp/\nkosa8 cp box:/workspace/dist/. ./site",
    .run = run_cp,
};
