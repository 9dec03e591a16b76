/* Preloaded into the real programs by tests/e2e/confinements.py. Each time a process is confined,
 * it sends the socket in $KOSA8_TEST_RECORDER these messages, and changes nothing:
 *   its command line, with its Landlock ruleset attached;
 *   its seccomp filter;
 *   the command line that it then executes, if any.
 * It may run between vfork and exec, so it allocates nothing. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_VARIABLES 512
#define MAX_WORDS 256
/* Above the descriptors that child_start() arranges. */
#define REPORT_FD_MIN 600

static struct sockaddr_un recorder = { AF_UNIX };
static char preload_variable[4096], recorder_variable[4096];
static char *const *own_words;
static __thread __attribute__((tls_model("initial-exec"))) long report_fd, report_pid;

__attribute__((constructor)) static void begin(int argc, char **argv)
{
    const char *path = getenv("KOSA8_TEST_RECORDER");
    own_words = argv;
    snprintf(recorder.sun_path, sizeof recorder.sun_path, "%s", path);
    snprintf(recorder_variable, sizeof recorder_variable, "KOSA8_TEST_RECORDER=%s", path);
    snprintf(preload_variable, sizeof preload_variable, "LD_PRELOAD=%s", getenv("LD_PRELOAD"));
    /* The daemon would execute itself again and again, to be rid of them. */
    if (strcmp(program_invocation_short_name, "kosa8d") == 0) {
        unsetenv("LD_PRELOAD");
        unsetenv("KOSA8_TEST_RECORDER");
        unsetenv("ASAN_OPTIONS");
    }
}

static long call_kernel(long number, const long args[static 6])
{
    register long fourth __asm__("r10") = args[3];
    register long fifth __asm__("r8") = args[4];
    register long sixth __asm__("r9") = args[5];
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

static void send_words(char *const *words, int attached)
{
    struct iovec parts[MAX_WORDS];
    struct msghdr message = { .msg_iov = parts };
    for (; *words && message.msg_iovlen < MAX_WORDS; words++)
        parts[message.msg_iovlen++] = (struct iovec){ *words, strlen(*words) + 1 };
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof attached)] = { 0 };
    if (attached >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *head = CMSG_FIRSTHDR(&message);
        *head = (struct cmsghdr){ CMSG_LEN(sizeof attached), SOL_SOCKET, SCM_RIGHTS };
        memcpy(CMSG_DATA(head), &attached, sizeof attached);
    }
    sendmsg((int)report_fd, &message, MSG_NOSIGNAL);
}

/* Not through socket() and connect(), which kosa8-net defines for itself. */
static void begin_report(int ruleset)
{
    int fd = (int)call_kernel(SYS_socket, (long[6]){ AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC });
    call_kernel(SYS_connect, (long[6]){ fd, (long)&recorder, sizeof recorder });
    report_fd = fcntl(fd, F_DUPFD_CLOEXEC, REPORT_FD_MIN);
    report_pid = getpid();
    close(fd);
    send_words(own_words, ruleset);
}

long syscall(long sysno, ...)
{
    long args[6];
    va_list list;
    va_start(list, sysno);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);

    if (sysno == SYS_landlock_restrict_self) {
        begin_report((int)args[0]);
    } else if (sysno == SYS_seccomp && report_pid == getpid()) {
        const struct sock_fprog *filter = (const struct sock_fprog *)args[2];
        send((int)report_fd, filter->filter, filter->len * sizeof *filter->filter, MSG_NOSIGNAL);
    } else if (sysno == SYS_execve && report_pid == getpid()) {
        send_words((char *const *)args[1], -1);
    }
    return call_kernel(sysno, args);
}

/* The daemon drops most variables, for itself and for its helpers, so ours are put back. */
int execve(const char *path, char *const argv[], char *const envp[])
{
    char *variables[MAX_VARIABLES] = { preload_variable, recorder_variable,
                                       "ASAN_OPTIONS=verify_asan_link_order=0" };
    for (size_t i = 0; envp[i] && i + 4 < MAX_VARIABLES; i++)
        variables[i + 3] = envp[i];
    return (int)call_kernel(SYS_execve, (long[6]){ (long)path, (long)argv, (long)variables });
}
