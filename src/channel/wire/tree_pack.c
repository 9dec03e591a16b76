#include "channel/wire/tree_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool tree_path_push(TreePath *path, const char *name)
{
    size_t size = strlen(name);
    if (path->length + 1 + size > TREE_MAX_PATH) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (path->length)
        path->text[path->length++] = '/';
    memcpy(path->text + path->length, name, size + 1);
    path->length += size;
    return true;
}

void tree_path_cut(TreePath *path, size_t length)
{
    path->length = length;
    path->text[length] = '\0';
}

bool tree_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

DIR *tree_open_folder(int parent, const char *name)
{
    auto_fd fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        fd_steal(&fd);
    return folder;
}

void tree_close_folder(DIR **folder)
{
    int saved = errno;
    if (*folder)
        closedir(*folder);
    errno = saved;
}

const struct dirent *tree_read_folder(DIR *folder)
{
    const struct dirent *item;
    do {
        errno = 0;
        item = readdir(folder);
    } while (item && (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0));
    return item;
}

static void describe(TreeEntry *entry, TreeKind kind, const struct stat *info)
{
    entry->kind = kind;
    entry->mode = info->st_mode & 0777;
    if (__builtin_mul_overflow(info->st_mtim.tv_sec, 1000000000, &entry->time) ||
        __builtin_add_overflow(entry->time, info->st_mtim.tv_nsec, &entry->time))
        entry->time = 0;
}

bool tree_pack_leaf(TreeOut *out, int parent, const char *name, const struct stat *info,
                    TreeEntry *entry)
{
    if (S_ISLNK(info->st_mode)) {
        char target[TREE_MAX_PATH + 1];
        ssize_t size = readlinkat(parent, name, target, sizeof target);
        describe(entry, TREE_LINK, info);
        entry->size = (uint64_t)size;
        return size >= 0 && tree_out_entry(out, entry, target);
    }
    /* It may have become a pipe since it was looked at, so opening must not wait. */
    auto_fd fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    describe(entry, TREE_FILE, info);
    entry->size = (uint64_t)info->st_size;
    return fd >= 0 && tree_out_file(out, entry, fd);
}

/* NOLINTNEXTLINE(misc-no-recursion): the stream refuses a path past TREE_MAX_DEPTH. */
bool tree_pack(TreePack *pack, int parent, const char *name)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && pack->path.length > 0;
    TreeEntry entry = { .path = pack->path.text };
    if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode))
        return tree_pack_leaf(pack->out, parent, name, &info, &entry);
    if (!S_ISDIR(info.st_mode) || tree_same_file(&info, &pack->avoid)) {
        pack->skipped++;
        errno = ENOTSUP;
        return pack->path.length > 0;
    }

    auto_folder folder = tree_open_folder(parent, name);
    describe(&entry, TREE_FOLDER, &info);
    if (!folder || !tree_out_entry(pack->out, &entry, NULL))
        return false;
    size_t length = pack->path.length;
    for (const struct dirent *item; (item = tree_read_folder(folder));) {
        if (!tree_path_push(&pack->path, item->d_name) ||
            !tree_pack(pack, dirfd(folder), item->d_name))
            return false;
        tree_path_cut(&pack->path, length);
    }
    return errno == 0;
}
