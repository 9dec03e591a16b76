#include "guest/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/writer.h"
#include "guest/account.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/tools.h"
#include "guest/workload.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_VARIABLES 7
#define VARIABLE_SIZE 512

/* All that the child needs. A command's child shares our memory, and reports failure here. */
typedef struct {
    const WireRequest *request;
    Account account;
    int fds[3];
    char defaults[DEFAULT_VARIABLES][VARIABLE_SIZE];
    const char **environment;
    int failure;
} Launch;

static bool open_terminal(Launch *launch, Process *process)
{
    process->outputs[0] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    process->input = fcntl(process->outputs[0], F_DUPFD_CLOEXEC, 0);
    if (process->input < 0 || unlockpt(process->input) < 0)
        return false;
    int slave = launch->fds[0] = ioctl(process->input, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios settings;
    if (slave < 0 || tcgetattr(slave, &settings) < 0)
        return false;
    settings.c_iflag |= IUTF8;
    process_resize(process, launch->request->rows, launch->request->columns);
    return tcsetattr(slave, TCSANOW, &settings) == 0 &&
           fchown(slave, launch->account.uid, (gid_t)-1) == 0;
}

/* The user must own the pipe, or could not open it again as /dev/stderr. */
static bool open_pipe(Launch *launch, int target, int *ret_ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    launch->fds[target] = ends[target != STDIN_FILENO];
    *ret_ours = ends[target == STDIN_FILENO];
    return fcntl(*ret_ours, F_SETFL, O_NONBLOCK) == 0 &&
           fchown(*ret_ours, launch->account.uid, launch->account.gid) == 0;
}

static bool open_streams(Launch *launch, Process *process)
{
    uint8_t flags = launch->request->flags;
    if (flags & WIRE_RUN_TTY)
        return open_terminal(launch, process);
    if (!(flags & WIRE_RUN_INPUT))
        launch->fds[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    else if (!open_pipe(launch, STDIN_FILENO, &process->input))
        return false;
    /* The log has one stream, and one pipe keeps its lines in order. */
    return launch->fds[STDIN_FILENO] >= 0 &&
           open_pipe(launch, STDOUT_FILENO, &process->outputs[0]) &&
           ((flags & WIRE_RUN_DETACH) || open_pipe(launch, STDERR_FILENO, &process->outputs[1]));
}

static bool is_given(const char *const *given, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    for (; *given; given++)
        if (strncmp(*given, variable, length) == 0)
            return true;
    return false;
}

static bool build_environment(Launch *launch)
{
    const Account *account = &launch->account;
    const char *const *given = launch->request->environment;
    const char *const parts[DEFAULT_VARIABLES][3] = {
        { "HOME=", account->home, "" },
        { "USER=", account->name, "" },
        { "LOGNAME=", account->name, "" },
        { "SHELL=", account->shell, "" },
        { "PATH=" SYSTEM_PATH ":", account->home, "/.local/bin" },
        { "LANG=", "C.UTF-8", "" },
        { "TERM=", launch->request->flags & WIRE_RUN_TTY ? "xterm-256color" : "dumb", "" },
    };
    size_t count = 0;
    while (given[count])
        count++;
    launch->environment = calloc(count + DEFAULT_VARIABLES + 1, sizeof(char *));
    if (!launch->environment)
        return false;
    memcpy(launch->environment, given, count * sizeof(char *));

    for (size_t i = 0; i < DEFAULT_VARIABLES; i++) {
        Writer w = writer_into(launch->defaults[i], VARIABLE_SIZE - 1);
        for (size_t part = 0; part < 3; part++)
            writer_bytes(&w, parts[i][part], strlen(parts[i][part]));
        if (!is_given(given, launch->defaults[i]))
            launch->environment[count++] = launch->defaults[i];
    }
    return true;
}

static bool become_user(const Launch *launch)
{
    const WireRequest *request = launch->request;
    const Account *account = &launch->account;
    int last = -1;
    for (int target = 0; target < 3; target++) {
        last = launch->fds[target] >= 0 ? launch->fds[target] : last;
        if (dup2(last, target) < 0)
            return problem_errno("attaching the standard streams");
    }
    if (setsid() < 0 || ((request->flags & WIRE_RUN_TTY) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return problem_errno("starting a session");
    if (!account_become(account))
        return false;

    /* Without its default folder, a command starts in the root. */
    const char *base = request->flags & WIRE_RUN_IN_WORKSPACE ? ROOT_WORKSPACE : account->home;
    if (*request->workdir != '/' && chdir(base) < 0 && *request->workdir)
        return problem_errno("cannot enter '%s'", base);
    if (*request->workdir && chdir(request->workdir) < 0)
        return problem_errno("cannot enter '%s'", request->workdir);

    sigset_t none;
    sigemptyset(&none);
    environ = (char **)launch->environment;
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

__attribute__((noreturn)) static void run_command(Launch *launch)
{
    const char *const *argv = launch->request->argv;
    if (!become_user(launch)) {
        launch->failure = WIRE_STATUS_FAILED;
    } else {
        execvp(argv[0], (char *const *)argv);
        launch->failure = errno == ENOENT ? WIRE_STATUS_NOT_FOUND : WIRE_STATUS_CANNOT_RUN;
        if (errno == ENOENT && !strchr(argv[0], '/'))
            problem("%.256s: command not found", argv[0]);
        else
            problem_errno("%s", argv[0]);
    }
    _exit(launch->failure);
}

__attribute__((noreturn)) static void run_tool(Launch *launch)
{
    const char *const *argv = launch->request->argv;
    if (!become_user(launch) || close_range(STDERR_FILENO + 1, ~0U, 0) < 0) {
        problem_report();
        _exit(WIRE_STATUS_FAILED);
    }
    int count = 0;
    while (argv[count])
        count++;
    exit(tools_run(count, (char **)argv));
}

/* clone3() starts a child in a cgroup for nothing, where moving it there takes an RCU grace period.
 * libc has no wrapper, and a child that borrows our stack must never return through one. */
static pid_t clone_into_workload(uint64_t flags, void (*child)(Launch *), Launch *launch)
{
    int cgroup = launch->request->flags & WIRE_REHEARSE ? workload_rehearsal_cgroup_fd()
                                                        : workload_cgroup_fd();
    struct clone_args arguments = { .flags = flags | CLONE_INTO_CGROUP,
                                    .exit_signal = SIGCHLD,
                                    .cgroup = (uint64_t)cgroup };
    long result = SYS_clone3;
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "sub $128, %%rsp\n" /* the red zone */
                     "and $-16, %%rsp\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof arguments), "d"(launch), "b"(child)
                     : "rcx", "r11", "cc", "memory");
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : (pid_t)result;
}

static bool launch_process(Launch *launch, Process *process)
{
    if (!launch->request->argv[0])
        return problem("no command was given");
    if (workload_is_frozen() && !(launch->request->flags & WIRE_REHEARSE))
        return problem("the sandbox is frozen");
    if (!account_find(launch->request->user, &launch->account))
        return false;
    if (!open_streams(launch, process) || !build_environment(launch))
        return problem_errno("preparing the command");

    char **own_environment = environ;
    process->pid = launch->request->flags & WIRE_RUN_TOOL
                       ? clone_into_workload(0, run_tool, launch)
                       : clone_into_workload(CLONE_VM | CLONE_VFORK, run_command, launch);
    environ = own_environment;
    return process->pid > 0 || problem_errno("starting the command");
}

int process_start(const WireRequest *request, Process *ret)
{
    Launch launch = { .request = request, .fds = { -1, -1, -1 } };
    *ret = (Process){ .input = -1, .outputs = { -1, -1 } };
    int status = launch_process(&launch, ret) ? launch.failure : WIRE_STATUS_FAILED;
    for (size_t i = 0; i < 3; i++)
        fd_close(&launch.fds[i]);
    free(launch.environment);
    if (status != 0)
        process_close(ret);
    return status;
}

void process_close(Process *process)
{
    fd_close(&process->input);
    fd_close(&process->outputs[0]);
    fd_close(&process->outputs[1]);
}

/* A shell with job control gives each job a group of its own. */
static void kill_session(pid_t session)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && getsid(pid) == session)
            killpg(getpgid(pid), SIGKILL);
    }
    closedir(folder);
}

void process_signal(const Process *process, int number)
{
    /* A tool that has only just been forked has no group yet. */
    if (killpg(process->pid, number) < 0)
        kill(process->pid, number);
    if (number == SIGKILL)
        kill_session(process->pid);
}

void process_resize(const Process *process, uint16_t rows, uint16_t columns)
{
    ioctl(process->input, TIOCSWINSZ, &(struct winsize){ .ws_row = rows, .ws_col = columns });
}
