/* kosa8 exec */
#include "cli/commands.h"
#include "cli/session.h"
#include "cli/variables.h"

static json_t *collect_variables(const char *const *files, const char *const *assignments,
                                 GError **error)
{
    g_autoptr(json_t) variables = json_object();
    for (; *files; files++)
        if (!variables_read_file(variables, *files, error))
            return NULL;
    for (; *assignments; assignments++)
        if (!variables_assign(variables, *assignments, error))
            return NULL;
    return g_steal_pointer(&variables);
}

static bool run_exec(Invocation *call, GError **error)
{
    SessionCommand command = { 0 };
    const char *const *assignments = NULL, *const *files = NULL;
    bool interactive = false;
    const Option options[] = {
        { "detach", 'd', OPTION_FLAG, &command.detach, NULL,
          "Return once it has started; see its output with `kosa8 logs`" },
        { "interactive", 'i', OPTION_FLAG, &interactive, NULL,
          "Pass on standard input (the default)" },
        { "no-stdin", 'n', OPTION_FLAG, &command.no_input, NULL, "Leave standard input unread" },
        { "tty", 't', OPTION_FLAG, &command.tty, NULL, "Give the command a terminal" },
        { "user", 'u', OPTION_TEXT, &command.user, "USER[:GROUP]",
          "Run as this user, by name or number (default: agent)" },
        { "workdir", 'w', OPTION_TEXT, &command.workdir, "DIR",
          "Start in this folder (default: /workspace, or the user's home)" },
        { "env", 'e', OPTION_LIST, &assignments, "K=V", "Set a variable" },
        { "env-file", 0, OPTION_LIST, &files, "FILE", "Set the variables in this file" },
        { "timeout", 0, OPTION_DURATION, &command.timeout_ms, "TIME",
          "Kill the command after this long, and exit with 124" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!call->guest_argv[0])
        return command_misused(call, error, "name a command to run, such as `sh` with -it");
    if (interactive && command.no_input)
        return command_misused(call, error, "--interactive cannot go with --no-stdin");

    g_autoptr(json_t) variables = collect_variables(files, assignments, error);
    command.argv = call->guest_argv;
    command.env = variables;
    return variables && session_run(call->args[0], &command, &call->exit_status, error);
}

const Command exec_command = {
    .name = "exec",
    .summary = "Run a command in a sandbox",
    .usage = "[OPTIONS] SANDBOX [--] COMMAND...",
    .example = "kosa8 exec -it dev -- bash\n"
               "kosa8 exec -u root --timeout 30s dev -- sh -c 'dmesg | tail'",
    .run = run_exec,
    .runs_guest_command = true,
};
