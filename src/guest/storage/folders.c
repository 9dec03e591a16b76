#include "guest/storage/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "channel/wire/tree_disk.h"
#include "guest/container/archive.h"
#include "guest/problem.h"
#include "guest/system.h"

#define OPEN_FOLDERS_MAX 64

Path path_of(const char *format, ...)
{
    Path path;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof path.text, format, arguments) >= (int)sizeof path.text)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

bool folder_is_empty(const char *path)
{
    auto_folder folder = opendir(path);
    return folder && !tree_read_folder(folder);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_one, OPEN_FOLDERS_MAX, FTW_PHYS | FTW_DEPTH | FTW_MOUNT);
}

void folder_exit(bool succeeded)
{
    if (!succeeded)
        (void)fprintf(stderr, "%s\n", problem_text());
    _exit(succeeded ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool folder_await(int pid)
{
    int status;
    return (pid > 0 && waitpid(pid, &status, 0) == pid && status == 0) ||
           problem("the files were not copied");
}

/* Another sandbox may have written the archive, so its links must find no way out. */
bool folder_unpack(const char *path, int input)
{
    system_make_parents(path_of("%s/.", path).text);
    pid_t pid = fork();
    if (pid == 0)
        folder_exit((dup2(input, STDIN_FILENO) >= 0 && chroot(path) == 0 && chdir("/") == 0)
                        ? archive_unpack(NULL, false)
                        : problem_errno("entering %s", path));
    return folder_await(pid);
}

bool folder_replace(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) < 0 &&
        (errno != ENOENT || rename(from, to) < 0))
        return problem_errno("making %s", to);
    folder_remove(from);
    return true;
}
