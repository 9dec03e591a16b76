/* What a process under QEMU's allow list can do, tried on files and a socket made here. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "machine/hypervisor.h"

static char *secret, *readable, *share;
static struct sockaddr_un daemon_address = { AF_UNIX };
static pid_t parent;
static int parent_fd;

static bool reads_a_secret(void)
{
    return open(secret, O_RDONLY) >= 0;
}

static bool reads_what_is_allowed(void)
{
    return open(readable, O_RDONLY) >= 0;
}

static bool empties_a_readable_file(void)
{
    return open(readable, O_RDONLY | O_TRUNC) >= 0 || truncate(readable, 0) == 0;
}

/* Landlock answers EACCES, and only from its version 3. seccomp answers EPERM on any kernel. */
static bool truncation_gets_past_seccomp(void)
{
    return open(readable, O_RDONLY | O_TRUNC) >= 0 || errno != EPERM ||
           open(readable, O_ACCMODE | O_TRUNC) >= 0 || errno != EPERM;
}

static bool changes_a_mode(void)
{
    return chmod(secret, 0600) == 0;
}

static bool opens_the_parents_descriptor(void)
{
    char path[64];
    g_snprintf(path, sizeof path, "/proc/%d/fd/%d", parent, parent_fd);
    return open(path, O_RDONLY) >= 0;
}

static bool connects_to_the_daemon(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return connect(fd, (struct sockaddr *)&daemon_address, sizeof daemon_address) == 0;
}

static bool opens_a_network_socket(void)
{
    return socket(AF_INET, SOCK_STREAM, 0) >= 0;
}

static bool signals_the_parent(void)
{
    return kill(parent, 0) == 0 || syscall(SYS_tgkill, parent, parent, 0) == 0 ||
           fcntl(parent_fd, F_SETOWN, parent) == 0;
}

static bool signals_itself(void)
{
    return syscall(SYS_tgkill, getpid(), gettid(), 0) == 0;
}

static bool outlives_the_daemon(void)
{
    return prctl(PR_SET_PDEATHSIG, 0) == 0;
}

static bool forks(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0;
}

static bool runs_another_program(void)
{
    return execl("/bin/sh", "sh", "-c", "exit 0", NULL) == 0;
}

static bool writes_in_the_share(void)
{
    char path[PATH_MAX];
    g_snprintf(path, sizeof path, "%s/new", share);
    return open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600) >= 0;
}

static bool makes_a_file_set_user_id(void)
{
    char path[PATH_MAX];
    g_snprintf(path, sizeof path, "%s/program", share);
    int folder = open(share, O_RDONLY | O_DIRECTORY);
    return open(path, O_RDONLY | O_CREAT, 04700) >= 0 ||
           open(path, O_WRONLY | O_CREAT | O_TRUNC, 04700) >= 0 ||
           openat(folder, ".", O_WRONLY | O_TMPFILE, 04700) >= 0 ||
           fchmod(open(path, O_WRONLY | O_CREAT, 0700), 04700) == 0 || chmod(path, 04700) == 0;
}

typedef struct {
    const char *name;
    bool (*attempt)(void);
    bool allowed, with_share;
} Case;

static const Case cases[] = {
    { "/confine/secret", reads_a_secret, false },
    { "/confine/allowed-file", reads_what_is_allowed, true },
    { "/confine/truncate", empties_a_readable_file, false },
    { "/confine/truncate-beside-share", truncation_gets_past_seccomp, false, true },
    { "/confine/chmod", changes_a_mode, false },
    { "/confine/parents-descriptor", opens_the_parents_descriptor, false },
    { "/confine/daemon-socket", connects_to_the_daemon, false },
    { "/confine/network", opens_a_network_socket, false },
    { "/confine/signal-parent", signals_the_parent, false },
    { "/confine/signal-self", signals_itself, true },
    { "/confine/death-signal", outlives_the_daemon, false },
    { "/confine/fork", forks, false },
    { "/confine/exec", runs_another_program, false },
    { "/confine/no-share", writes_in_the_share, false },
    { "/confine/share", writes_in_the_share, true, true },
    { "/confine/set-user-id", makes_a_file_set_user_id, false, true },
    { "/confine/beside-share", reads_a_secret, false, true },
};

static bool succeeds(const Case *c, Confinement *confinement)
{
    pid_t child = fork();
    if (child == 0) {
        if (confinement && !confinement_apply(confinement))
            syscall(SYS_exit_group, 2);
        /* Straight out, since a sanitizer's exit hooks make calls of their own. */
        syscall(SYS_exit_group, c->attempt() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    g_assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status) == 0;
}

static void check(const void *data)
{
    const Case *c = data;
    Hypervisor hypervisor = { .qemu = "/bin/true" };
    g_autoptr(Confinement) confinement =
        hypervisor_confine(&hypervisor, c->with_share ? share : NULL);
    confinement_allow_path(confinement, readable, CONFINE_READ);
    g_assert_true(confinement_compile(confinement, NULL));
    g_assert_cmpint(succeeds(c, confinement), ==, c->allowed);
    g_assert_true(succeeds(c, NULL));
}

static void *start_sleeper(void *unused)
{
    return child_start(&(ChildOptions){ .argv = (const char *[]){ "/bin/sleep", "60", NULL } },
                       NULL);
}

static void a_child_outlives_the_thread_that_started_it(void)
{
    g_autoptr(Child) child = g_thread_join(g_thread_new("starter", start_sleeper, NULL));
    g_assert_cmpint(child_wait(child, deadline_in(200)), ==, -1);
    child_kill(child);
    g_assert_cmpint(child_wait(child, DEADLINE_NEVER), ==, 128 + SIGKILL);
}

static void a_child_inherits_nothing_by_accident(void)
{
    g_autofree char *script = g_strdup_printf("test -e /proc/self/fd/%d; echo $? $LEAK", parent_fd);
    g_autofree char *output = NULL;
    g_setenv("LEAK", "leaked", TRUE);
    ChildOptions options = { .argv = (const char *[]){ "/bin/sh", "-c", script, NULL } };
    g_assert_true(child_run(&options, DEADLINE_NEVER, &output, NULL));
    g_assert_cmpstr(output, ==, "1\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    secret = g_build_filename(folder, "audit.key", NULL);
    readable = g_build_filename(folder, "kernel", NULL);
    share = g_build_filename(folder, "share", NULL);
    g_assert_true(file_replace(secret, "k", 1, NULL) && file_replace(readable, "r", 1, NULL) &&
                  folder_make(share, NULL));
    parent = getpid();
    parent_fd = memfd_create("another-machine", 0);
    g_snprintf(daemon_address.sun_path, sizeof daemon_address.sun_path, "%s/kosa8.sock", folder);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    g_assert_no_errno(bind(listener, (struct sockaddr *)&daemon_address, sizeof daemon_address));
    g_assert_no_errno(listen(listener, 8));

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].name, &cases[i], check);
    g_test_add_func("/child/inherits-nothing", a_child_inherits_nothing_by_accident);
    g_test_add_func("/child/outlives-thread", a_child_outlives_the_thread_that_started_it);
    int status = g_test_run();
    path_remove(folder, NULL);
    return status;
}
