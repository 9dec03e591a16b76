#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/confinement.h"

/* One bit for each thing that went the wrong way. */
static int try_everything(const char *state_file)
{
    int ends[2];
    char *const argv[] = { "false", NULL };
    if (!broker_confine(NULL))
        return 1;
    int wrong = (open(state_file, O_RDONLY) >= 0) << 1;
    wrong |= (truncate(state_file, 0) == 0) << 2;
    wrong |= (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) << 3;
    wrong |= (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0) << 4;
    wrong |= (prctl(PR_SET_DUMPABLE, 1) == 0) << 5;
    wrong |= (socket(AF_INET, SOCK_STREAM, 0) < 0) << 6;
    execv("/bin/false", argv);
    return wrong;
}

static void test_confinement(void)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, "state", NULL);
    g_assert_true(file_replace(path, "x", 1, NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(try_everything(path));
    int status = -1;
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    path_remove(folder, NULL);
    g_assert_cmphex(status, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/broker/confinement", test_confinement);
    return g_test_run();
}
