/* archive-write FOLDER [--owner=USER] [--same-kind]: unpacks the tar archive on standard input. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/container/archive.h"
#include "guest/container/tools.h"
#include "guest/problem.h"
#include "guest/system.h"

#define OWNER_OPTION "--owner="

static bool read_input(void *unused, void *bytes, size_t size)
{
    if (fread(bytes, 1, size, stdin) == size)
        return true;
    errno = ENODATA;
    return false;
}

/* NULL if the name climbs out of the folder. */
static char *relative(char *name)
{
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == '/')
        name[--length] = '\0';
    for (const char *part = name; (part = strstr(part, "..")); part += 2)
        if ((part == name || part[-1] == '/') && (part[2] == '/' || part[2] == '\0'))
            return NULL;
    return name + strspn(name, "/");
}

static bool write_file(TarIn *in, const char *path)
{
    static uint8_t buffer[65536];
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    while (fd >= 0 && in->left > 0) {
        size_t size = in->left < sizeof buffer ? in->left : sizeof buffer;
        if (!tar_read(in, buffer, size) || !fd_write_all(fd, buffer, size, DEADLINE_NEVER))
            return false;
    }
    return fd >= 0;
}

static bool make(TarIn *in, TarEntry *entry, const char *path)
{
    switch (entry->type) {
    case TAR_FILE:
        return write_file(in, path);
    case TAR_FOLDER:
        return mkdir(path, 0700) == 0 || errno == EEXIST;
    case TAR_SYMLINK:
        return symlink(entry->link, path) == 0;
    case TAR_HARD_LINK:
        errno = EXDEV;
        return relative(entry->link) && link(relative(entry->link), path) == 0;
    case TAR_FIFO:
        return mkfifo(path, 0600) == 0;
    default:
        return mknod(path, entry->type == TAR_CHARACTER ? S_IFCHR : S_IFBLK,
                     makedev(entry->major, entry->minor)) == 0;
    }
}

/* One that this file system cannot hold is left out, as tar does. */
static void set_xattrs(const TarEntry *entry, const char *path)
{
    char key[256];
    for (Reader rest = reader_of(entry->xattrs, entry->xattrs_size), name, value;
         tar_next_xattr(&rest, &name, &value);)
        if (reader_to_string(name, key, sizeof key))
            lsetxattr(path, key, value.at, value.left, 0);
}

static bool unpack(TarIn *in, TarEntry *entry, bool same_kind)
{
    char *path = relative(entry->path);
    if (!path)
        return problem("the archive's '%s' leads out of the folder", entry->path);
    if (!*path || strcmp(path, ".") == 0)
        return true;
    struct stat old;
    bool folder = entry->type == TAR_FOLDER;
    bool exists = (folder ? stat(path, &old) : lstat(path, &old)) == 0;
    if (exists && S_ISDIR(old.st_mode) != folder && (same_kind || !folder))
        return problem("'%s' %s a folder, and what would replace it %s", path,
                       folder ? "is not" : "is", folder ? "is" : "is not");
    if (!exists)
        system_make_parents(path);
    /* What cannot be removed, such as the mounted /etc/hosts, is rewritten. */
    if (!exists || !S_ISDIR(old.st_mode))
        unlink(path);

    struct timespec times[2] = { { (time_t)entry->mtime }, { (time_t)entry->mtime } };
    int flags = folder ? 0 : AT_SYMLINK_NOFOLLOW;
    if (!make(in, entry, path) ||
        fchownat(AT_FDCWD, path, (uid_t)entry->uid, (gid_t)entry->gid, flags) < 0 ||
        (entry->type != TAR_SYMLINK && chmod(path, (mode_t)entry->mode) < 0))
        return problem_errno("%s", path);
    set_xattrs(entry, path);
    return utimensat(AT_FDCWD, path, times, flags) == 0 || problem_errno("%s", path);
}

bool archive_unpack(const Account *owner, bool same_kind)
{
    TarIn in = { read_input };
    TarEntry entry;
    TarEvent event;
    while ((event = tar_next(&in, &entry)) == TAR_GOT_ENTRY) {
        entry.uid = owner ? owner->uid : entry.uid;
        entry.gid = owner ? owner->gid : entry.gid;
        if (!unpack(&in, &entry, same_kind))
            return false;
    }
    return event == TAR_GOT_END || problem("the input is not a whole tar archive");
}

bool tool_archive_write(int argc, char **argv)
{
    Account owner;
    bool set_owner = false, same_kind = false;
    for (int i = 2; i < argc; i++) {
        same_kind |= strcmp(argv[i], "--same-kind") == 0;
        if (strncmp(argv[i], OWNER_OPTION, strlen(OWNER_OPTION)) != 0)
            continue;
        if (!account_find(argv[i] + strlen(OWNER_OPTION), &owner))
            return false;
        set_owner = true;
    }
    if (argc < 2 || chdir(argv[1]) < 0)
        return problem_errno("%s", argc < 2 ? "no folder was named" : argv[1]);
    return archive_unpack(set_owner ? &owner : NULL, same_kind);
}
