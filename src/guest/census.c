#include "guest/census.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#define MAX_OPEN_FOLDERS 64

static char kind_of(mode_t mode)
{
    if (S_ISDIR(mode))
        return 'd';
    if (S_ISREG(mode))
        return 'f';
    return S_ISLNK(mode) ? 'l' : '?';
}

static int list_file(const char *path, const struct stat *info, int type, struct FTW *place)
{
    if (type == FTW_NS)
        return FTW_CONTINUE;
    if (strcmp(path, "/proc") == 0 || strcmp(path, "/sys") == 0 || strcmp(path, "/dev/pts") == 0)
        return FTW_SKIP_SUBTREE;
    /* A program can set a file's mtime back, but not its ctime. That of a folder or a device moves
     * with use, which is no change to the thing itself. */
    char kind = kind_of(info->st_mode);
    struct stat shown = { 0 };
    if (kind == 'f' || kind == 'l')
        shown = *info;
    int written = printf("%c %lld %o:%u:%u:%lld.%ld %s%c", kind, (long long)shown.st_size,
                         info->st_mode, info->st_uid, info->st_gid, (long long)shown.st_ctim.tv_sec,
                         shown.st_ctim.tv_nsec, path, '\0');
    return written < 0 ? FTW_STOP : FTW_CONTINUE;
}

int tool_files_census(int argc, char **argv)
{
    if (nftw("/", list_file, MAX_OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL) == 0 &&
        fflush(stdout) == 0)
        return 0;
    perror("cannot list the files");
    return 1;
}
