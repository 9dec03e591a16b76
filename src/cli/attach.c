/* kosa8 attach */
#include "cli/commands.h"
#include "cli/session.h"

static bool run_attach(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    if (call->guest_argv[0])
        return command_misused(call, error, "it takes no command; use `kosa8 exec`");
    return session_attach(call->args[0], &call->exit_status, error);
}

const Command attach_command = {
    .name = "attach",
    .summary = "Return to the command that `kosa8 run` left running",
    .usage = "SANDBOX",
    .example = "kosa8 run -dit --name fix --kit claude\nkosa8 attach fix",
    .run = run_attach,
    .runs_guest_command = true,
};
