#include "guest/files/refs.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "channel/wire/tree_disk.h"

static bool is_commit(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && (length == 40 || length == 64);
}

static bool read_loose(int git_folder, const char *ref, char ret[static REFS_LINE_SIZE])
{
    auto_fd fd = openat(git_folder, ref, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, ret, REFS_LINE_SIZE - 1);
    if (size <= 0)
        return false;
    ret[size] = '\0';
    ret[strcspn(ret, "\n")] = '\0';
    return true;
}

/* Visits the packed refs within `wanted`, unless a loose one overrides them. */
static bool visit_packed(int git_folder, const char *wanted, RefVisit *visit, void *context)
{
    auto_fd fd = openat(git_folder, "packed-refs", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return true;
    fd_steal(&fd);
    bool ok = true;
    for (char line[REFS_LINE_SIZE], loose[REFS_LINE_SIZE]; ok && fgets(line, sizeof line, file);) {
        char *rest = line, *commit = strsep(&rest, " "), *ref = strsep(&rest, "\n");
        if (ref && tree_path_is_within(ref, wanted) && is_commit(commit) &&
            !read_loose(git_folder, ref, loose))
            ok = visit(context, ref, commit);
    }
    fclose(file);
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): the length of a path is limited. */
static bool visit_loose(int git_folder, TreePath *ref, RefVisit *visit, void *context)
{
    char commit[REFS_LINE_SIZE];
    if (read_loose(git_folder, ref->text, commit))
        return !is_commit(commit) || visit(context, ref->text, commit);
    auto_folder folder = tree_open_folder(git_folder, ref->text);
    size_t length = ref->length;
    for (const struct dirent *item; folder && (item = tree_read_folder(folder));) {
        if (tree_path_push(ref, item->d_name) && !visit_loose(git_folder, ref, visit, context))
            return false;
        tree_path_cut(ref, length);
    }
    return true;
}

static bool visit_within(int git_folder, const char *wanted, RefVisit *visit, void *context)
{
    TreePath ref = { 0 };
    return tree_path_push(&ref, wanted) && visit_loose(git_folder, &ref, visit, context) &&
           visit_packed(git_folder, wanted, visit, context);
}

static bool copy_commit(void *ret, const char *ref, const char *commit)
{
    snprintf(ret, REFS_LINE_SIZE, "%s", commit);
    return false;
}

bool refs_read_head(int git_folder, char ret[static REFS_LINE_SIZE])
{
    if (!read_loose(git_folder, "HEAD", ret))
        return false;
    if (strncmp(ret, "ref: ", 5) == 0)
        memmove(ret, ret + 5, strlen(ret + 5) + 1);
    return true;
}

bool refs_resolve(int git_folder, const char *ref, char ret[static REFS_LINE_SIZE])
{
    char head[REFS_LINE_SIZE];
    ret[0] = '\0';
    if (strcmp(ref, "HEAD") == 0 && refs_read_head(git_folder, head))
        ref = head;
    if (strncmp(ref, "refs/", 5) == 0)
        visit_within(git_folder, ref, copy_commit, ret);
    else
        copy_commit(ret, "HEAD", ref);
    return is_commit(ret);
}

bool refs_visit(int git_folder, RefVisit *visit, void *context)
{
    char head[REFS_LINE_SIZE];
    return (!refs_resolve(git_folder, "HEAD", head) || visit(context, "HEAD", head)) &&
           visit_within(git_folder, "refs/heads", visit, context) &&
           visit_within(git_folder, "refs/stash", visit, context);
}
