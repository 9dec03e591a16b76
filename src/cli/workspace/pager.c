#include "cli/workspace/pager.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A pager that is missing must not swallow the diff. */
static bool is_installed(const char *command)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        return false;
    g_autofree char *program = g_find_program_in_path(words[0]);
    return program != NULL;
}

Pager pager_start(void)
{
    const char *command = g_getenv("PAGER") ?: "less";
    if (!isatty(STDOUT_FILENO) || !is_installed(command))
        return (Pager){ 0 };
    /* Colours pass, and what fits the screen is simply printed. */
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LESS", "FRX", FALSE);
    const char *argv[] = { "/bin/sh", "-c", command, NULL };
    Pager pager = { 0 };
    int input;
    fflush(stdout);
    if (!g_spawn_async_with_pipes(NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                  NULL, &pager.pid, &input, NULL, NULL, NULL))
        return (Pager){ 0 };
    pager.terminal = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(input, STDOUT_FILENO);
    close(input);
    /* Ctrl-C is the pager's now: ending before it would leave it the terminal. */
    signal(SIGINT, SIG_IGN);
    return pager;
}

void pager_finish(const Pager *pager)
{
    if (!pager->pid)
        return;
    dup2(pager->terminal, STDOUT_FILENO);
    close(pager->terminal);
    waitpid(pager->pid, NULL, 0);
    signal(SIGINT, SIG_DFL);
}
