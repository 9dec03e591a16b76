/* run.c - a new sandbox with the current folder in it, and one command. */
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/create.h"
#include "cli/print.h"
#include "cli/project.h"
#include "cli/reuse.h"
#include "cli/session.h"

static const char *const default_shell[] = {
    "sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l", NULL
};

static void print_next_steps(const json_t *sandbox)
{
    const char *name = json_get_string(sandbox, "name");
    if (json_get_string(sandbox, "workspace") && !json_get_string(sandbox, "live"))
        print_notice("review its changes with `kosa8 diff %s`, and take them with `kosa8 apply %s`",
                     name, name);
    print_notice("when you are done with it: `kosa8 rm %s`", name);
}

/* Never by force: what the command made is the reason it was run. */
static void remove_unless_it_has_work(const json_t *sandbox)
{
    const char *name = json_get_string(sandbox, "name");
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) args = json_pack("{s:b}", "clean_up", true);
    g_autoptr(json_t) result = client_call_sandbox("DELETE", name, "", args, &error);
    if (result || error_is(error, "sandbox.not_found"))
        return;
    if (error_is(error, "workspace.conflict")) {
        g_autofree char *cause = error_cause(error);
        print_notice("kept %s in spite of --rm: %s", name, cause);
    } else {
        print_error(error);
    }
    print_next_steps(sandbox);
}

static void choose_terminal(SessionCommand *command, bool wants_input, bool converses)
{
    bool at_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (converses && at_terminal && !command->detach)
        command->tty = true;
    /* A program that reads a pipe to its end would wait for ever on a person who is not typing. */
    command->no_input = isatty(STDIN_FILENO) && !wants_input && !command->tty && !converses;
}

/* As Docker does: the words given take the place of an image's command, and not of its entrypoint.
 */
static char **image_argv(const json_t *sandbox, const char *entrypoint, const char *const *given)
{
    const json_t *settings = json_object_get(sandbox, "image_config");
    g_auto(GStrv) own_entrypoint = json_get_strings(settings, "Entrypoint");
    g_auto(GStrv) own_command = json_get_strings(settings, "Cmd");
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    if (!entrypoint)
        g_strv_builder_addv(argv, (const char **)own_entrypoint);
    else if (*entrypoint)
        g_strv_builder_add(argv, entrypoint);
    g_strv_builder_addv(argv,
                        given[0] || entrypoint ? (const char **)given : (const char **)own_command);
    return g_strv_builder_end(argv);
}

static json_t *reuse_or_create(Invocation *call, CreateOptions *options, Kit **ret_kit,
                               bool *ret_reused, GError **error)
{
    g_autoptr(GError) failure = NULL;
    json_t *sandbox = options->name ? reuse_sandbox(options, ret_kit, &failure) : NULL;
    *ret_reused = sandbox != NULL;
    if (failure && !error_is(failure, "sandbox.not_found"))
        g_propagate_error(error, g_steal_pointer(&failure));
    if (sandbox || *error)
        return sandbox;
    if (!options->workspace && !options->no_workspace && !options->from)
        options->workspace = ".";
    if (!project_apply(call, options, error))
        return NULL;
    reuse_note_options(call, options);
    return create_sandbox(options, ret_kit, error);
}

/* With `rejoin`, a command that an earlier run left going is better than a second one. */
static bool attend(const char *name, const SessionCommand *command, bool rejoin, int *ret_status,
                   GError **error)
{
    if (rejoin && session_attach(name, ret_status, error))
        return true;
    if (rejoin && !error_is(*error, "attach.not_found"))
        return false;
    g_clear_error(error);
    return session_run(name, command, ret_status, error);
}

static bool run_run(Invocation *call, GError **error)
{
    SessionCommand command = { .log = true };
    bool wants_input = false, remove = false;
    const char *entrypoint = NULL;
    const Option own[] = {
        { "entrypoint", 0, OPTION_TEXT, &entrypoint, "PROGRAM", "In place of the image's own" },
        { "detach", 'd', OPTION_FLAG, &command.detach, NULL,
          "Print the name, and leave it running" },
        { "interactive", 'i', OPTION_FLAG, &wants_input, NULL,
          "Pass on what is typed; a pipe always is" },
        { "tty", 't', OPTION_FLAG, &command.tty, NULL, "Give the command a terminal" },
        { "rm", 0, OPTION_FLAG, &remove, NULL,
          "Remove it afterwards, unless it has unapplied work" },
        { "timeout", 0, OPTION_DURATION, &command.timeout_ms, "TIME",
          "End the command then, with status 124" },
        { "user", 'u', OPTION_TEXT, &command.user, "USER",
          "Run as this user (default: the image's)" },
        { "workdir", 'w', OPTION_TEXT, &command.workdir, "DIR", "Run in this folder of the guest" },
        { 0 },
    };
    CreateOptions options;
    if (!create_parse(call, &options, own, 0, error))
        return false;
    if (remove && command.detach)
        return command_misused(call, error, "--rm cannot go with --detach; use --ttl");
    options.temporary = remove;
    options.argv = call->guest_argv;

    g_autoptr(Kit) kit = NULL;
    bool reused;
    g_autoptr(json_t) sandbox = reuse_or_create(call, &options, &kit, &reused, error);
    if (!sandbox)
        return false;
    const char *name = json_get_string(sandbox, "name");
    g_auto(GStrv) argv =
        kit ? kit_argv(kit, call->guest_argv) : image_argv(sandbox, entrypoint, call->guest_argv);
    command.argv = argv[0] ? (const char *const *)argv : default_shell;
    choose_terminal(&command, wants_input, !call->guest_argv[0]);
    command.keep = !remove && (command.tty || command.detach);
    bool rejoin = reused && command.tty && !command.detach && !call->guest_argv[0];
    bool ran = (command.detach && !argv[0] && !command.tty) ||
               attend(name, &command, rejoin, &call->exit_status, error);

    if (command.detach && ran && call->exit_status == 0) {
        print_line("%s", name);
        return true;
    }
    network_print_denials(name);
    if (remove)
        remove_unless_it_has_work(sandbox);
    else
        print_next_steps(sandbox);
    return ran;
}

const Command run_command = {
    .name = "run",
    .summary = "Run a command or an agent on a copy of this folder; --name resumes",
    .usage = "[OPTIONS] [-- COMMAND...]",
    .example = "kosa8 run --kit claude -- -p \"fix the test\"\n"
               "kosa8 run --rm --egress-allow @npm -- npm test",
    .run = run_run,
    .gated = true,
    .runs_guest_command = true,
};
