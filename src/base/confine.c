#include "base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/offline.h"
#include "base/paths.h"

/* Stands for the confined process's own ID, which is unknown until it exists. */
#define OWN_PID_MARK 0x6b386b38

/* Rights that are newer than Debian 12's headers. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3

#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_CHANGE                                                                              \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |                               \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |  \
     LANDLOCK_ACCESS_FS_MAKE_SYM | ACCESS_REFER | ACCESS_TRUNCATE)
#define ACCESS_OF_FILES                                                                            \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |   \
     ACCESS_TRUNCATE)

static const char basic_calls[] =
    "read write readv writev pread64 pwrite64 preadv pwritev lseek close dup dup2 dup3 pipe2 "
    "fstat newfstatat fsync fdatasync poll ppoll select pselect6 epoll_create1 epoll_ctl "
    "epoll_wait epoll_pwait eventfd2 timerfd_create timerfd_settime signalfd4 "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockopt setsockopt getsockname "
    "getpeername brk mmap munmap mremap mprotect madvise mlock munlock futex rseq set_robust_list "
    "sched_yield sched_getaffinity rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack "
    "restart_syscall clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time getpid "
    "gettid getuid geteuid getgid getegid getrandom uname sysinfo exit exit_group";

struct Confinement {
    scmp_filter_ctx calls;
    int ruleset;
    uint64_t handled_access;
    uint64_t exec_ticket;
    GError *error; /* the first, kept for confinement_compile() */
    struct sock_filter program[BPF_MAXINSNS];
    unsigned short program_length;
};

int confine_landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < 0 ? 0 : (int)version;
}

static GError **first_error(Confinement *confinement)
{
    return confinement->error ? NULL : &confinement->error;
}

static void add_rule_if_all(Confinement *confinement, uint32_t action, const char *name,
                            const struct scmp_arg_cmp *conditions, unsigned count)
{
    int number = seccomp_syscall_resolve_name(name);
    if (number == __NR_SCMP_ERROR ||
        seccomp_rule_add_array(confinement->calls, action, number, count, conditions))
        fail(first_error(confinement), "confine.failed", "cannot add a seccomp rule for %s", name);
}

static void add_rule(Confinement *confinement, uint32_t action, const char *name,
                     const struct scmp_arg_cmp *condition)
{
    add_rule_if_all(confinement, action, name, condition, condition != NULL);
}

static void allow_basic_calls(Confinement *confinement)
{
    confinement_allow_calls(confinement, basic_calls);
    /* Not F_SETOWN or FIOSETOWN, which aim signals at other processes, and not TIOCSTI. */
    static const int commands[] = { F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD, F_DUPFD_CLOEXEC };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        confinement_allow_call_with(confinement, "fcntl", 1, commands[i]);
    confinement_allow_call_with(confinement, "ioctl", 1, FIONREAD);
    confinement_allow_call_with(confinement, "ioctl", 1, FIONBIO);
    confinement_allow_call_with(confinement, "prctl", 0, PR_SET_NAME);
    confinement_allow_call_with(confinement, "prlimit64", 0, 0);
    confinement_allow_call_with(confinement, "tgkill", 0, OWN_PID_MARK);
    /* seccomp cannot read clone3's flags; ENOSYS makes glibc fall back to clone. */
    add_rule(confinement, SCMP_ACT_ERRNO(ENOSYS), "clone3", NULL);
    add_rule(confinement, SCMP_ACT_ALLOW, "clone",
             &SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
}

static void create_ruleset(Confinement *confinement)
{
    int version = confine_landlock_version();
    confinement->handled_access = (ACCESS_REFER - 1) | (version >= 2 ? ACCESS_REFER : 0) |
                                  (version >= 3 ? ACCESS_TRUNCATE : 0);
    struct {
        uint64_t files, network, scopes;
    } handled = { confinement->handled_access, 0,
                  version >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0 };
    confinement->ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (version == 0)
        fail(first_error(confinement), "confine.failed",
             "this kernel has no Landlock, so nothing can be confined\nUse Linux 5.13 or later, "
             "with 'landlock' in its lsm= boot option.");
    else if (confinement->ruleset < 0)
        fail_errno(first_error(confinement), "cannot create a Landlock ruleset");
}

Confinement *confinement_new(void)
{
    Confinement *confinement = g_new0(Confinement, 1);
    confinement->calls = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    create_ruleset(confinement);
    allow_basic_calls(confinement);
    return confinement;
}

void confinement_free(Confinement *confinement)
{
    if (!confinement)
        return;
    seccomp_release(confinement->calls);
    fd_close(&confinement->ruleset);
    g_clear_error(&confinement->error);
    g_free(confinement);
}

static void allow_opening(Confinement *confinement, int flag_mask, int flags)
{
    const struct scmp_arg_cmp conditions[] = { SCMP_A2(SCMP_CMP_MASKED_EQ, flag_mask, flags),
                                               SCMP_A3(SCMP_CMP_MASKED_EQ, S_ISUID, 0) };
    add_rule_if_all(confinement, SCMP_ACT_ALLOW, "openat", conditions, G_N_ELEMENTS(conditions));
}

void confinement_allow_path(Confinement *confinement, const char *path, ConfineAccess access)
{
    /* Landlock lets any file be opened in the fourth mode, which neither reads nor writes. */
    for (int mode = O_RDONLY; mode <= O_RDWR; mode++) {
        /* A call that makes no file may leave anything in its last argument. */
        int making = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
        add_rule(confinement, SCMP_ACT_ALLOW, "openat",
                 &SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC | making, mode));
        allow_opening(confinement, O_ACCMODE | O_TRUNC, mode);
        /* Before its version 3, Landlock lets O_TRUNC empty any file not opened for writing. */
        if (access == CONFINE_WRITE && mode != O_RDONLY)
            allow_opening(confinement, O_ACCMODE | O_TRUNC, O_TRUNC | mode);
    }
    confinement_allow_calls(confinement, "getdents64");

    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    struct landlock_path_beneath_attr rule = { .allowed_access = ACCESS_READ, .parent_fd = fd };
    if (access == CONFINE_EXECUTE)
        rule.allowed_access |= LANDLOCK_ACCESS_FS_EXECUTE;
    if (access == CONFINE_WRITE)
        rule.allowed_access |= ACCESS_CHANGE;
    if (!S_ISDIR(status.st_mode))
        rule.allowed_access &= ACCESS_OF_FILES;
    rule.allowed_access &= confinement->handled_access;
    if (syscall(SYS_landlock_add_rule, confinement->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
        fail_errno(first_error(confinement), "cannot add a Landlock rule for %s", path);
}

/* What the resolver and OpenSSL read. Whole folders, since some files are replaced as the host
 * moves between networks. */
static const char *const readable[] = {
    "/etc",
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
    "/usr/share/crypto-policies",
    "/run/systemd/resolve",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/etc/resolv.conf", /* wherever else it may link to */
};

void confinement_allow_dialling(Confinement *confinement)
{
    for (size_t i = 0; i < G_N_ELEMENTS(readable); i++)
        confinement_allow_path(confinement, readable[i], CONFINE_READ);
    if (offline_is_on())
        return;
    confinement_allow_calls(confinement, "connect");
    confinement_allow_call_with(confinement, "socket", 0, AF_INET);
    confinement_allow_call_with(confinement, "socket", 0, AF_INET6); /* also a resolver's */
}

void confinement_allow_program(Confinement *confinement, const char *path)
{
    static const char *const libraries[] = { "/lib",       "/lib64",         "/usr/lib",
                                             "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache" };
    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
        confinement_allow_path(confinement, libraries[i], CONFINE_READ);
    confinement_allow_path(confinement, "/lib64/ld-linux-x86-64.so.2", CONFINE_EXECUTE);
    g_autofree char *bundled = paths_bundled("lib"), *loader = paths_bundled(PATHS_BUNDLE_LOADER);
    if (bundled && loader) {
        confinement_allow_path(confinement, bundled, CONFINE_READ);
        confinement_allow_path(confinement, loader, CONFINE_EXECUTE);
        confinement_allow_calls(confinement, "readlinkat"); /* how a later glibc finds $ORIGIN */
    }
    confinement_allow_path(confinement, path, CONFINE_EXECUTE);
    confinement_allow_calls(confinement, "arch_prctl set_tid_address access readlink "
                                         "getcwd statx statfs fstatfs close_range");
    /* The filter sees an argument that execve ignores, and the new program never learns it. */
    uint64_t *ticket = &confinement->exec_ticket;
    if (getrandom(ticket, sizeof *ticket, 0) != sizeof *ticket)
        fail_errno(first_error(confinement), "cannot get random bytes");
    confinement_allow_call_with(confinement, "execve", 3, *ticket);
}

void confinement_allow_calls(Confinement *confinement, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    for (char **name = list; *name; name++)
        add_rule(confinement, SCMP_ACT_ALLOW, *name, NULL);
}

void confinement_allow_call_with(Confinement *confinement, const char *name, unsigned index,
                                 uint64_t value)
{
    add_rule(confinement, SCMP_ACT_ALLOW, name, &SCMP_CMP(index, SCMP_CMP_EQ, value));
}

void confinement_allow_mode_changes(Confinement *confinement)
{
    add_rule(confinement, SCMP_ACT_ALLOW, "chmod", &SCMP_A1(SCMP_CMP_MASKED_EQ, S_ISUID, 0));
    add_rule(confinement, SCMP_ACT_ALLOW, "fchmod", &SCMP_A1(SCMP_CMP_MASKED_EQ, S_ISUID, 0));
}

void confinement_allow_ioctls(Confinement *confinement, uint8_t type)
{
    add_rule(confinement, SCMP_ACT_ALLOW, "ioctl",
             &SCMP_A1(SCMP_CMP_MASKED_EQ, 0xff00, (uint64_t)type << 8));
}

bool confinement_compile(Confinement *confinement, GError **error)
{
    if (confinement->error) {
        g_propagate_error(error, g_error_copy(confinement->error));
        return false;
    }
    if (confinement->program_length)
        return true;
    auto_fd exported = memfd_create("seccomp", MFD_CLOEXEC);
    ssize_t size = exported < 0 || seccomp_export_bpf(confinement->calls, exported) < 0
                       ? -1
                       : pread(exported, confinement->program, sizeof confinement->program, 0);
    if (size <= 0)
        return fail_errno(error, "cannot compile the seccomp filter");
    confinement->program_length = (unsigned short)((size_t)size / sizeof(struct sock_filter));
    return true;
}

bool confinement_apply(const Confinement *confinement)
{
    struct sock_filter program[BPF_MAXINSNS];
    for (size_t i = 0; i < confinement->program_length; i++) {
        program[i] = confinement->program[i];
        if (program[i].k == OWN_PID_MARK)
            program[i].k = (uint32_t)getpid();
    }
    struct sock_fprog filter = { confinement->program_length, program };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_landlock_restrict_self, confinement->ruleset, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0;
}

void confinement_exec(const Confinement *confinement, const char *const *argv,
                      const char *const *environment)
{
    syscall(SYS_execve, argv[0], argv, environment, confinement->exec_ticket);
}

bool confinement_enter(Confinement *confinement, GError **error)
{
    return confinement_compile(confinement, error) &&
           (confinement_apply(confinement) || fail_errno(error, "cannot confine this process"));
}
