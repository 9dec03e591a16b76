#include "cli/terminal.h"

#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;
static volatile sig_atomic_t is_raw;

TerminalSize terminal_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0)
            return (TerminalSize){ size.ws_row, size.ws_col };
    return (TerminalSize){ 0 };
}

const char *terminal_type(void)
{
    static const char *const known[] = { "dumb",  "linux",          "screen", "screen-256color",
                                         "tmux",  "tmux-256color",  "vt100",  "vt220",
                                         "xterm", "xterm-256color", NULL };
    const char *type = getenv("TERM");
    return type && g_strv_contains(known, type) ? type : NULL;
}

bool terminal_is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    is_raw = false;
}

static void restore_and_die(int number)
{
    terminal_restore();
    (void)raise(number);
}

static void guard_every_exit(void)
{
    static const int fatal[] = { SIGABRT, SIGALRM, SIGBUS,  SIGFPE,  SIGILL,
                                 SIGSEGV, SIGSYS,  SIGTRAP, SIGXCPU, SIGXFSZ };
    struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND }, old;
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    (void)atexit(terminal_restore);
}

bool terminal_make_raw(void)
{
    if (is_raw || tcgetattr(STDIN_FILENO, &saved) < 0)
        return is_raw;
    guard_every_exit();
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = true;
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void terminal_reset_modes(void)
{
    if (!isatty(STDOUT_FILENO))
        return;
    /* Main screen, plain colours, a cursor; no mouse, focus or paste reports, or special keys. */
    (void)fputs("\033[?1047l\033[0m\033[?25h\033[?1000;1002;1003;1004;1006;2004;1l\033>\r\n",
                stdout);
    (void)fflush(stdout);
}
