/* inner.c - `kosa8 sandbox pull` and `kosa8 sandbox run`: other images inside a running sandbox. */
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/image/transfer.h"
#include "cli/report.h"
#include "cli/session.h"
#include "cli/variables.h"

static bool run_pull(Invocation *call, GError **error)
{
    bool quiet = false;
    const Option options[] = { { "quiet", 'q', OPTION_FLAG, &quiet, NULL, "Show no progress" },
                               { 0 } };
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, options, 2, 2, error) ||
        !args_set_text(args, "image", call->args[1], error))
        return false;
    g_autoptr(json_t) result = client_call_sandbox("POST", call->args[0], "/images", args, error);
    if (error_is(*error, "image.not_found")) {
        g_clear_error(error);
        g_autoptr(json_t) pulled = transfer_image("pull", call->args[1], NULL, quiet, error);
        result = pulled ? client_call_sandbox("POST", call->args[0], "/images", args, error) : NULL;
    }
    return report_result(call, result, "image");
}

static bool run_inside(Invocation *call, GError **error)
{
    SessionCommand command = { 0 };
    const char *const *assignments;
    bool wants_input = false;
    const Option options[] = {
        { "env", 'e', OPTION_LIST, &assignments, "NAME[=VALUE]", "Set a variable" },
        { "user", 'u', OPTION_TEXT, &command.user, "USER",
          "A user of the image (default: its own)" },
        { "workdir", 'w', OPTION_TEXT, &command.workdir, "DIR", "A folder of the image" },
        { "interactive", 'i', OPTION_FLAG, &wants_input, NULL, "Pass on standard input" },
        { "tty", 't', OPTION_FLAG, &command.tty, NULL, "Run it on a terminal" },
        { "detach", 'd', OPTION_FLAG, &command.detach, NULL, "Leave it running" },
        { "timeout", 0, OPTION_DURATION, &command.timeout_ms, "TIME",
          "End it then, with status 124" },
        { 0 },
    };
    if (!command_parse(call, options, 2, 2, error))
        return false;
    g_autoptr(json_t) variables = json_object();
    for (; *assignments; assignments++)
        if (!variables_assign(variables, *assignments, error))
            return false;
    command.image = call->args[1];
    command.argv = call->guest_argv;
    command.env = variables;
    command.no_input = !wants_input && !command.tty;
    return session_run(call->args[0], &command, &call->exit_status, error);
}

const Command pull_inside_command = {
    .name = "pull",
    .summary = "Put another image inside a sandbox; the host fetches it if need be",
    .usage = "[OPTIONS] SANDBOX IMAGE",
    .example = "kosa8 sandbox pull work alpine",
    .run = run_pull,
    .reports = true,
};

const Command run_inside_command = {
    .name = "run",
    .summary = "Run a command in an image that was pulled into a sandbox",
    .usage = "[OPTIONS] SANDBOX IMAGE [COMMAND...]",
    .example = "kosa8 sandbox run work alpine cat /etc/os-release",
    .run = run_inside,
    .runs_guest_command = true,
};
