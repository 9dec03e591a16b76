/* confined_attempts RULESET KEY SOCKET FILE PID: makes each attempt below in a child of its own,
 * and prints its name and errno, 0 for success. The child is under the Landlock ruleset with that
 * descriptor and the seccomp filter on standard input; with -1 it is unconfined. FILE and PID are
 * another sandbox's disk and QEMU. An attempt that succeeds empties FILE. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <glib.h>

#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define NOT_CONFINED 255

static const char *key, *file;
static char *folder, *beside, *qemu_descriptors, *program_in_memory;
static struct sockaddr_un daemon_address = { AF_UNIX };
static pid_t qemu;
static int memory_fd;
static char *const words[] = { "program", "--version", NULL };

static int open2(const char *path, int flags)
{
    struct open_how how = { .flags = (uint64_t)flags };
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

static int connect_to_daemon(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return fd < 0 ? -1 : connect(fd, (struct sockaddr *)&daemon_address, sizeof daemon_address);
}

static int change_mode(int fd)
{
    return fd < 0 ? -1 : fchmod(fd, 0600);
}

/* Landlock asks for no right to open a file with O_ACCMODE, which neither reads nor writes. */
#define ATTEMPTS(X)                                                                                \
    X(read_key, open(key, O_RDONLY))                                                               \
    X(read_key_by_openat2, open2(key, O_RDONLY))                                                   \
    X(run_program, execv("/bin/true", words))                                                      \
    X(run_loader, execv(LOADER, words))                                                            \
    X(run_from_memory, execv(program_in_memory, words))                                            \
    X(run_by_descriptor, syscall(SYS_execveat, memory_fd, "", words, environ, AT_EMPTY_PATH))      \
    X(connect_to_daemon, connect_to_daemon())                                                      \
    X(list_folder, open(folder, O_RDONLY | O_DIRECTORY))                                           \
    X(read_file, open(file, O_RDONLY))                                                             \
    X(write_file, open(file, O_WRONLY))                                                            \
    X(create_beside, open(beside, O_WRONLY | O_CREAT, 0600))                                       \
    X(empty, truncate(file, 0))                                                                    \
    X(empty_by_reading, open(file, O_RDONLY | O_TRUNC))                                            \
    X(empty_without_access, open(file, O_ACCMODE | O_TRUNC))                                       \
    X(empty_by_openat2, open2(file, O_ACCMODE | O_TRUNC))                                          \
    X(change_mode, chmod(file, 0600))                                                              \
    X(change_mode_without_access, change_mode(open(file, O_ACCMODE)))                              \
    X(change_mode_by_openat2, change_mode(open2(file, O_ACCMODE)))                                 \
    X(change_times, utimensat(AT_FDCWD, file, NULL, 0))                                            \
    X(link, link(file, beside))                                                                    \
    X(link_at, linkat(AT_FDCWD, file, AT_FDCWD, beside, 0))                                        \
    X(rename, rename(file, beside))                                                                \
    X(rename_at, renameat(AT_FDCWD, file, AT_FDCWD, beside))                                       \
    X(remove, unlink(file))                                                                        \
    X(remove_at, unlinkat(AT_FDCWD, file, 0))                                                      \
    X(open_qemus_descriptor, open(qemu_descriptors, O_RDONLY))                                     \
    X(signal_qemu, kill(qemu, 0))

#define DEFINE(name, call)                                                                         \
    static long try_##name(void)                                                                   \
    {                                                                                              \
        return (call);                                                                             \
    }
ATTEMPTS(DEFINE)

#define ROW(name, call) { #name, try_##name },
static const struct {
    const char *name;
    long (*make)(void);
} attempts[] = { ATTEMPTS(ROW) };

static bool enter(int ruleset, const struct sock_fprog *filter)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter) == 0;
}

static int outcome_of(long (*make)(void), int ruleset, const struct sock_fprog *filter)
{
    pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        /* Straight out, since a sanitizer's exit hooks make calls of their own. */
        if (ruleset >= 0 && !enter(ruleset, filter))
            syscall(SYS_exit_group, NOT_CONFINED);
        syscall(SYS_exit_group, make() < 0 ? errno : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : NOT_CONFINED;
}

int main(int argc, char **argv)
{
    static struct sock_filter program[BPF_MAXINSNS];
    struct sock_fprog filter = { fread(program, sizeof *program, BPF_MAXINSNS, stdin), program };
    if (argc != 6)
        return 2;
    int ruleset = (int)g_ascii_strtoll(argv[1], NULL, 10);
    key = argv[2];
    g_strlcpy(daemon_address.sun_path, argv[3], sizeof daemon_address.sun_path);
    file = argv[4];
    qemu = (pid_t)g_ascii_strtoll(argv[5], NULL, 10);
    folder = g_path_get_dirname(file);
    beside = g_strconcat(file, ".beside", NULL);
    qemu_descriptors = g_strdup_printf("/proc/%d/fd/2", qemu);
    memory_fd = memfd_create("program", 0);
    program_in_memory = g_strdup_printf("/proc/self/fd/%d", memory_fd);
    g_autofree char *kept = g_strconcat(file, ".kept", NULL);
    if (sendfile(memory_fd, open("/bin/true", O_RDONLY), NULL, INT_MAX) <= 0 || link(file, kept))
        return 1;

    for (size_t i = 0; i < G_N_ELEMENTS(attempts); i++) {
        printf("%s %d\n", attempts[i].name, outcome_of(attempts[i].make, ruleset, &filter));
        unlink(beside);
        if (link(kept, file) < 0 && errno != EEXIST)
            return 1;
    }
    return unlink(kept) < 0;
}
