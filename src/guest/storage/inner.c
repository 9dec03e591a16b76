/* Other images inside the sandbox. Each run has a root of its own, which is dropped afterwards. It
 * is no boundary: the machine is. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "channel/wire/addresses.h"
#include "channel/wire/request.h"
#include "channel/wire/tree_disk.h"
#include "guest/account.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/storage/folders.h"
#include "guest/storage/tools.h"
#include "guest/system.h"

#define IMAGE_FORMAT ROOT_DATA "/images/%s"
#define RUNS ROOT_DATA "/runs"

enum {
    ID = 1,
    USER,
    FOLDER,
    COMMAND,
};

/* image-add ID, with the image's files as a tar archive on its input. */
bool tool_image_add(int argc, char **argv)
{
    Path image = path_of(IMAGE_FORMAT, argv[ID]), fresh = path_of("%s.%d", image.text, getpid());
    if (access(image.text, F_OK) == 0)
        return true;
    bool added = folder_unpack(fresh.text, STDIN_FILENO) &&
                 (rename(fresh.text, image.text) == 0 || errno == ENOTEMPTY ||
                  problem_errno("keeping the image"));
    folder_remove(fresh.text);
    return added;
}

static bool mount_root(const char *id, pid_t run)
{
    Path options = path_of("lowerdir=images/%s,upperdir=runs/%d/upper,workdir=runs/%d/work,"
                           "redirect_dir=on",
                           id, run, run);
    /* The data disk has no path here, but the current folder comes along into a new namespace. */
    if (chdir(ROOT_DATA) < 0 || unshare(CLONE_NEWNS) < 0)
        return problem_errno("making a mount namespace");
    system_make_parents(path_of("runs/%d/upper/.", run).text);
    system_make_parents(path_of("runs/%d/work/.", run).text);
    return system_mount("overlay", ROOT_OWN_FOLDER "/inner", "overlay", MS_NOATIME, options.text);
}

static bool enter_root(void)
{
    static const char *const shared[] = { "/dev",
                                          "/proc",
                                          "/sys",
                                          "/etc/resolv.conf",
                                          "/etc/hosts",
                                          "/etc/hostname",
                                          GUEST_OWN_CERTIFICATES,
                                          GUEST_CERTIFICATE_BUNDLE };
    int trees[sizeof shared / sizeof *shared];
    /* The image keeps its own certificates unless the sandbox was given more. */
    size_t count = sizeof shared / sizeof *shared - (access(GUEST_OWN_CERTIFICATES, F_OK) ? 2 : 0);
    for (size_t i = 0; i < count; i++)
        trees[i] =
            open_tree(AT_FDCWD, shared[i], OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (chroot(ROOT_OWN_FOLDER "/inner") < 0 || chdir("/") < 0)
        return problem_errno("entering the image");
    for (size_t i = 0; i < count; i++) {
        struct stat info;
        if (fstat(trees[i], &info) < 0)
            continue;
        system_make_parents(path_of("%s%s", shared[i], S_ISDIR(info.st_mode) ? "/." : "").text);
        if (!S_ISDIR(info.st_mode)) {
            unlink(shared[i]);
            mknod(shared[i], S_IFREG | 0644, 0);
        }
        if (move_mount(trees[i], "", AT_FDCWD, shared[i], MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return problem_errno("mounting %s", shared[i]);
    }
    return true;
}

static bool become_user(char **argv)
{
    Account outer, account;
    Path folder = path_of("/%s/.", argv[FOLDER]);
    if (!account_find("0", &outer) || !enter_root() || !account_find(argv[USER], &account))
        return false;
    const char *const variables[][3] = { { "HOME", outer.home, account.home },
                                         { "USER", outer.name, account.name },
                                         { "LOGNAME", outer.name, account.name } };
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i][0]);
        if (!value || strcmp(value, variables[i][1]) == 0)
            setenv(variables[i][0], variables[i][2], 1);
    }
    system_make_parents(folder.text);
    return account_become(&account) &&
           (chdir(folder.text) == 0 || problem_errno("cannot enter '%s'", argv[FOLDER]));
}

__attribute__((noreturn)) static void run_command(char **argv, pid_t run)
{
    int status = WIRE_STATUS_FAILED;
    if (mount_root(argv[ID], run) && become_user(argv)) {
        execvp(argv[COMMAND], &argv[COMMAND]);
        status = errno == ENOENT ? WIRE_STATUS_NOT_FOUND : WIRE_STATUS_CANNOT_RUN;
        problem_errno("%s", argv[COMMAND]);
    }
    (void)fprintf(stderr, "kosa8: %s\n", problem_text());
    _exit(status);
}

/* This run's, and those of runs that were killed. */
static void remove_finished_runs(void)
{
    auto_folder runs = opendir(RUNS);
    for (const struct dirent *entry; runs && (entry = tree_read_folder(runs));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid == getpid() || kill(pid, 0) < 0)
            folder_remove(path_of(RUNS "/%s", entry->d_name).text);
    }
}

int storage_run_in_image(int argc, char **argv)
{
    if (argc <= COMMAND || access(path_of(IMAGE_FORMAT, argv[ID]).text, F_OK) < 0) {
        (void)fputs("kosa8: that image is not in this sandbox; run `kosa8 sandbox pull` first\n",
                    stderr);
        return WIRE_STATUS_FAILED;
    }
    remove_finished_runs();
    pid_t run = getpid(), child = fork();
    if (child == 0)
        run_command(argv, run);
    /* Signals go to the whole group, and we outlive the command to remove its files. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return WIRE_STATUS_FAILED;
    remove_finished_runs();
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
