/* archive-read PATH stat|tree|root: a line that describes PATH, and then PATH as a tar archive. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/container/archive.h"
#include "guest/container/tools.h"
#include "guest/problem.h"

#define MAX_OPEN_FOLDERS 64

typedef struct {
    dev_t device;
    ino_t inode;
    char path[];
} Linked;

/* nftw() passes no context. */
static struct {
    size_t top_length;
    const char *top_name;
    dev_t device;
    bool one_file_system;
    void *linked; /* a tsearch() tree of the files that have several names */
} walk;

static bool put(const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stdout) == size;
}

static int compare_linked(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(Linked));
}

/* The name under which this file is already in the archive, or NULL. */
static const char *earlier_name(const struct stat *info, const char *path)
{
    size_t size = strlen(path) + 1;
    Linked *linked = info->st_nlink > 1 ? calloc(1, sizeof *linked + size) : NULL;
    if (!linked)
        return NULL;
    *linked = (Linked){ info->st_dev, info->st_ino };
    memcpy(linked->path, path, size);
    Linked **found = tsearch(linked, &walk.linked, compare_linked);
    if (found && *found == linked)
        return NULL;
    free(linked);
    return found ? (*found)->path : NULL;
}

/* A file that shrinks meanwhile is filled up with zeros, since its size has been promised. */
static bool put_content(int fd, uint64_t size)
{
    static uint8_t buffer[65536];
    for (uint64_t left = size; left > 0;) {
        size_t wanted = left < sizeof buffer ? left : sizeof buffer;
        ssize_t got = read(fd, buffer, wanted);
        if (got == 0)
            memset(buffer, 0, wanted);
        size_t part = got > 0 ? (size_t)got : wanted;
        if (got < 0 || !put(buffer, part))
            return false;
        left -= part;
    }
    return put(tar_zeros, tar_padding(size));
}

static uint8_t type_of(mode_t mode)
{
    return S_ISREG(mode)    ? TAR_FILE
           : S_ISDIR(mode)  ? TAR_FOLDER
           : S_ISLNK(mode)  ? TAR_SYMLINK
           : S_ISCHR(mode)  ? TAR_CHARACTER
           : S_ISBLK(mode)  ? TAR_BLOCK_DEVICE
           : S_ISFIFO(mode) ? TAR_FIFO
                            : 0;
}

/* The overlay's own attributes describe its layers, not the file. */
static bool read_xattrs(const char *path, TarEntry *entry)
{
    char names[TAR_XATTRS_SIZE], value[TAR_XATTRS_SIZE];
    ssize_t size = llistxattr(path, names, sizeof names);
    for (Reader rest = reader_of(names, size > 0 ? (size_t)size : 0), name;
         reader_until(&rest, '\0', &name);) {
        if (reader_literal(&name, "trusted.overlay."))
            continue;
        size = lgetxattr(path, (const char *)name.at, value, sizeof value);
        if (size < 0 || !tar_add_xattr(entry, name, reader_of(value, (size_t)size)))
            return problem("the extended attributes of %s are too large", path);
    }
    return true;
}

bool archive_put_header(const TarEntry *entry)
{
    uint8_t bytes[TAR_MAX_HEADER];
    Writer header = writer_into(bytes, sizeof bytes);
    tar_put_header(&header, entry);
    return put(bytes, header.size) || problem_errno("writing the archive");
}

bool archive_put_file(const char *path, const struct stat *info, const char *name)
{
    TarEntry entry = { .type = type_of(info->st_mode),
                       .mode = info->st_mode & 07777,
                       .uid = info->st_uid,
                       .gid = info->st_gid,
                       .major = major(info->st_rdev),
                       .minor = minor(info->st_rdev),
                       .mtime = info->st_mtime > 0 ? (uint64_t)info->st_mtime : 0 };
    if (!entry.type)
        return true;
    if (snprintf(entry.path, sizeof entry.path, "%s%s", name,
                 entry.type == TAR_FOLDER ? "/" : "") >= (int)sizeof entry.path)
        return problem("the name of %.200s is too long", path);
    if (entry.type == TAR_SYMLINK && readlink(path, entry.link, sizeof entry.link - 1) < 0)
        return problem_errno("%s", path);

    const char *earlier = entry.type == TAR_FILE ? earlier_name(info, entry.path) : NULL;
    if (earlier) {
        entry.type = TAR_HARD_LINK;
        (void)snprintf(entry.link, sizeof entry.link, "%s", earlier);
    }
    auto_fd fd = entry.type == TAR_FILE ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (entry.type == TAR_FILE && fd < 0)
        return problem_errno("%s", path);
    entry.size = entry.type == TAR_FILE ? (uint64_t)info->st_size : 0;
    return read_xattrs(path, &entry) && archive_put_header(&entry) &&
           (put_content(fd, entry.size) || problem_errno("%s", path));
}

static bool is_kernel_folder(const char *path)
{
    path += strspn(path, "/.");
    return strcmp(path, "proc") == 0 || strcmp(path, "sys") == 0 || strcmp(path, "dev") == 0;
}

static int visit(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    const char *below = path + strnlen(path, walk.top_length);
    below += strspn(below, "/");
    char name[2 * TAR_PATH_SIZE];
    (void)snprintf(name, sizeof name, "%s%s%s", walk.top_name, *walk.top_name && *below ? "/" : "",
                   below);
    if (kind == FTW_NS)
        return FTW_CONTINUE;
    if (place->level == 0)
        walk.device = info->st_dev;
    if (*name && !archive_put_file(path, info, name))
        return FTW_STOP;
    bool elsewhere = kind == FTW_D && info->st_dev != walk.device;
    return elsewhere && (walk.one_file_system || is_kernel_folder(path)) ? FTW_SKIP_SUBTREE
                                                                         : FTW_CONTINUE;
}

bool archive_put_tree(const char *path, const char *name, bool one_file_system)
{
    walk.top_name = name;
    walk.top_length = strlen(path);
    walk.one_file_system = one_file_system;
    int result = nftw(path, visit, MAX_OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL);
    return result == 0 || (result != FTW_STOP && problem_errno("%s", path));
}

bool archive_end(void)
{
    return (put(tar_zeros, sizeof tar_zeros) && fflush(stdout) == 0) ||
           problem_errno("writing the archive");
}

bool tool_archive_read(int argc, char **argv)
{
    if (argc != 3)
        return problem("usage: archive-read PATH stat|tree|root");
    const char *path = argv[1];
    char target[PATH_MAX] = "", top[PATH_MAX], name[NAME_MAX + 1];
    struct stat info;
    if (lstat(path, &info) < 0)
        return problem_errno("%s", path);
    if (S_ISLNK(info.st_mode) && !realpath(path, target) &&
        readlink(path, memset(target, 0, sizeof target), sizeof target - 1) < 0)
        return problem_errno("%s", path);
    if (printf("%u %lld %lld %s%c", info.st_mode, (long long)info.st_size,
               (long long)(info.st_mtime > 0 ? info.st_mtime : 0), target, '\0') < 0)
        return problem_errno("describing %s", path);
    if (strcmp(argv[2], "stat") == 0)
        return true;

    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    bool root = strcmp(argv[2], "root") == 0;
    (void)snprintf(name, sizeof name, "%.*s", (int)(end - start), path + start);
    /* A closing slash asks for the folder that a link leads to, but nftw() would drop it. */
    (void)snprintf(top, sizeof top, "%.*s%s", (int)end, path, path[end] ? "/." : "");
    return archive_put_tree(top, *name || root ? name : ".", root) && archive_end();
}
