#include "guest/files/git.h"

#include <grp.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/files/copy.h"

pid_t git_start(const GuestWorkspace *workspace, int top, const char *const *argv, int input,
                int output)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    umask(022);
    const struct stat *owner = &workspace->root_info;
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 && fchdir(top) == 0 &&
        setenv("HOME", "/nonexistent", 1) == 0 &&
        setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 0) == 0 &&
        (geteuid() == owner->st_uid ||
         (setgroups(0, NULL) == 0 && setgid(owner->st_gid) == 0 && setuid(owner->st_uid) == 0)))
        execvp("git", (char *const *)argv);
    _exit(files_complain("git", ""));
}

bool git_succeeds(pid_t pid)
{
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}
