#include "cli/workspace/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/workspace/staging.h"

static bool check_place(const Root *root, const char *state, GError **error)
{
    g_autofree char *home = realpath(g_get_home_dir(), NULL);
    if (strcmp(root->path, "/") == 0 || (home && tree_path_is_within(home, root->path)))
        return fail(error, "workspace.denied",
                    "%s holds your whole home folder, with its keys, so it cannot be a "
                    "workspace\nChange to a project's folder, or use --workspace DIR or "
                    "--no-workspace.",
                    root->path);
    if (tree_path_is_within(root->path, state))
        return fail(error, "workspace.denied",
                    "%s is within kosa8's state folder, so it cannot be a workspace\nUse "
                    "--workspace DIR or --no-workspace.",
                    root->path);
    if (strstr(root->path, "/.git/") || g_str_has_suffix(root->path, "/.git"))
        return fail(error, "workspace.denied",
                    "%s is within a .git folder, so it cannot be a workspace\nUse the "
                    "repository's top folder.",
                    root->path);
    return true;
}

Root *root_open(const char *folder, GError **error)
{
    g_autoptr(Root) root = g_new0(Root, 1);
    root->path = realpath(folder, NULL);
    root->fd = root->path ? open(root->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root->fd < 0)
        return fail_null(error, "workspace.not_found",
                         "cannot open the workspace %s: %s\nCheck that it is a folder that you "
                         "can read.",
                         folder, g_strerror(errno));
    g_autofree char *state = state_folder_resolved();
    if (!check_place(root, state, error))
        return NULL;
    root->state_path = g_strdup(root_relative(root, state));
    if (stat(state, &root->state) < 0)
        root->state = (struct stat){ 0 };
    return g_steal_pointer(&root);
}

void root_free(Root *root)
{
    if (!root)
        return;
    fd_close(&root->fd);
    g_free(root->path);
    g_free(root->state_path);
    g_free(root);
}

const char *root_relative(const Root *root, const char *absolute)
{
    if (!tree_path_is_within(absolute, root->path))
        return NULL;
    const char *rest = absolute + strlen(root->path);
    return rest + (*rest == '/');
}

char *root_parse_path(const Root *root, const char *typed, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(typed, root->path);
    const char *relative = root_relative(root, absolute);
    if (!relative || !*typed)
        return fail_null(error, "path.invalid",
                         "'%s' is not in the workspace\nGive a path from its top, %s.", typed,
                         root->path);
    return g_strdup(relative);
}

/* `name` has no slash. Not by openat2, whose flags a seccomp filter cannot read. */
static int open_beneath(int folder, const char *name, int flags)
{
    errno = EXDEV;
    return g_str_equal(name, "..")
               ? -1
               : openat(folder, name, flags | O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

int root_open_parent(const Root *root, const char *path, bool create, const char **ret_name)
{
    auto_fd folder = open_beneath(root->fd, ".", O_DIRECTORY);
    Reader rest = reader_of(path, strlen(path));
    for (Reader part; folder >= 0 && reader_until(&rest, '/', &part);) {
        g_autofree char *name = g_strndup((const char *)part.at, part.left);
        int next = open_beneath(folder, name, O_DIRECTORY);
        if (next < 0 && errno == ENOENT && create && mkdirat(folder, name, 0777) == 0)
            next = open_beneath(folder, name, O_DIRECTORY);
        fd_close(&folder);
        folder = next;
        struct stat info;
        if (folder >= 0 && (fstat(folder, &info) < 0 || tree_same_file(&info, &root->state))) {
            errno = EPERM;
            return -1;
        }
    }
    *ret_name = (const char *)rest.at;
    return fd_steal(&folder);
}

/* Shows the content of a file or link to `tap`, unless there is more than `max_size` of it. */
static bool read_leaf(const Root *root, const char *path, uint64_t max_size, TreeTap tap,
                      struct stat *ret_info)
{
    const char *name;
    auto_fd parent = root_open_parent(root, path, false, &name);
    if (parent < 0 || fstatat(parent, name, ret_info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    char buffer[TREE_BUFFER_SIZE];
    ssize_t size = 0;
    if (S_ISLNK(ret_info->st_mode)) {
        if ((size = readlinkat(parent, name, buffer, sizeof buffer)) > 0)
            tap.see(tap.context, buffer, (size_t)size);
    } else if (S_ISREG(ret_info->st_mode)) {
        errno = EFBIG;
        auto_fd fd =
            (uint64_t)ret_info->st_size > max_size ? -1 : open_beneath(parent, name, O_NONBLOCK);
        if (fd < 0)
            return false;
        while ((size = read(fd, buffer, sizeof buffer)) > 0)
            tap.see(tap.context, buffer, (size_t)size);
    }
    return size >= 0;
}

bool root_look(const Root *root, const char *path, Version *ret)
{
    g_auto(Hasher) hasher = HASHER_INIT;
    struct stat info;
    *ret = (Version){ .kind = TREE_GONE };
    if (!read_leaf(root, path, UINT64_MAX, (TreeTap){ hasher_add, &hasher }, &info))
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode))
        *ret = hasher_finish(&hasher, S_ISREG(info.st_mode) ? TREE_FILE : TREE_LINK, info.st_mode);
    else
        ret->kind = TREE_FOLDER;
    return true;
}

static void append(void *array, const void *bytes, size_t size)
{
    g_byte_array_append(array, bytes, (guint)size);
}

GBytes *root_read(const Root *root, const char *path, size_t max_size)
{
    g_autoptr(GByteArray) content = g_byte_array_new();
    struct stat info;
    return read_leaf(root, path, max_size, (TreeTap){ append, content }, &info)
               ? g_byte_array_free_to_bytes(g_steal_pointer(&content))
               : NULL;
}
