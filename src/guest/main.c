/* kosa8-guestd - PID 1 of every sandbox. The host trusts it with nothing. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/boot.h"
#include "guest/control.h"
#include "guest/identity.h"
#include "guest/interface.h"
#include "guest/jobs.h"
#include "guest/loop.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/storage/tools.h"
#include "guest/workload.h"

static int signal_fd;

/* All but SIGCHLD are how halt, poweroff and reboot ask PID 1 to end the machine. */
static bool watch_signals(void)
{
    const int numbers[] = { SIGCHLD, SIGTERM,      SIGUSR1,      SIGUSR2,
                            SIGINT,  SIGRTMIN + 3, SIGRTMIN + 4, SIGRTMIN + 5 };
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaddset(&signals, numbers[i]);
    signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signal_fd < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
        return problem_errno("watching signals");
    return loop_watch(signal_fd, EPOLLIN);
}

/* Returns false if the machine is to end. */
static bool take_signals(void)
{
    struct signalfd_siginfo received;
    while (loop_read(signal_fd, &received, sizeof received) > 0) {
        if (received.ssi_signo != SIGCHLD)
            return false;
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            jobs_note_exit(pid, status);
    }
    return true;
}

static bool start(void)
{
    if (!boot_prepare() || !loop_start() || !watch_signals() || !workload_prepare() ||
        !identity_prepare() || !root_prepare() || !interface_configure())
        return false;
    int port = boot_open_port();
    return port >= 0 && control_start(port);
}

static bool serve(void)
{
    while (take_signals())
        loop_wait(control_advance());
    return control_shut_down();
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "image-run") == 0)
        return storage_run_in_image(argc - 1, &argv[1]);
    if (getpid() != 1) {
        problem("this program is the init process of a sandbox, and runs nowhere else");
        problem_report();
        return EXIT_FAILURE;
    }
    if (!start() || !serve())
        problem_report();
    /* QEMU is told not to reboot, so it exits; unlike a power-off, this needs no ACPI. */
    reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
