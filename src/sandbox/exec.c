#include "sandbox/exec.h"

#include "channel/wire/request.h"
#include "sandbox/exec_relay.h"
#include "sandbox/images/settings.h"
#include "sandbox/lifecycle/habits.h"

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80
#define MAX_TIMEOUT_MS ((int64_t)366 * 24 * 60 * 60 * 1000)

struct Exec {
    Sandbox *sandbox;
    RelayOptions relay;
};

static const Field command_fields[] = {
    { "argv", FIELD_STRINGS, true }, { "env", FIELD_OBJECT },
    { "user", FIELD_STRING },        { "workdir", FIELD_STRING },
    { "tty", FIELD_BOOLEAN },        { "rows", FIELD_INTEGER },
    { "columns", FIELD_INTEGER },    { "stdin", FIELD_BOOLEAN },
    { "detach", FIELD_BOOLEAN },     { "timeout_ms", FIELD_INTEGER },
    { "log", FIELD_BOOLEAN },        { "keep", FIELD_BOOLEAN },
    { "image", FIELD_STRING },       { 0 },
};

static const Field tool_fields[] = { { "args", FIELD_STRINGS }, { "user", FIELD_STRING }, { 0 } };

static bool check_range(const json_t *args, const char *key, int64_t max, GError **error)
{
    int64_t value = json_get_integer(args, key, 0);
    return (value >= 0 && value <= max) ||
           fail(error, "exec.invalid", "\"%s\" must be from 0 to %" G_GINT64_FORMAT, key, max);
}

static uint16_t get_dimension(const json_t *args, const char *key, uint16_t fallback)
{
    int64_t value = json_get_integer(args, key, 0);
    return value ? (uint16_t)value : fallback;
}

static char **merge_environment(Sandbox *sandbox, const json_t *args, GError **error)
{
    g_autoptr(json_t) merged = sandbox_environment(sandbox);
    json_object_update(merged, json_object_get(args, "env"));

    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
    const char *name;
    json_t *value;
    json_object_foreach (merged, name, value) {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return fail_null(error, "exec.invalid",
                             "'%s' is not a valid variable\n"
                             "Give a name without '=', and a string as its value.",
                             name);
        g_autofree char *variable = g_strconcat(name, "=", json_string_value(value), NULL);
        g_strv_builder_add(variables, variable);
    }
    return g_strv_builder_end(variables);
}

static Exec *start(Sandbox *sandbox, ChannelCommand command, GError **error)
{
    bool is_new_command = !command.tool && command.argv[0];
    g_autoptr(Channel) channel =
        (is_new_command ? habits_use_for_command : habits_use)(sandbox, error);
    command.in_workspace = sandbox_has_workspace(sandbox);
    ChannelStream *stream = channel ? channel_start(channel, &command, error) : NULL;
    if (!stream)
        return NULL;
    Exec *exec = g_new(Exec, 1);
    *exec = (Exec){ sandbox_ref(sandbox), { .stream = stream, .deadline = DEADLINE_NEVER } };
    return exec;
}

Exec *exec_start(Sandbox *sandbox, const json_t *given, GError **error)
{
    g_autoptr(json_t) args = json_check_fields(given, command_fields, error)
                                 ? settings_complete_exec(sandbox, given, error)
                                 : NULL;
    if (!args || !check_range(args, "rows", UINT16_MAX, error) ||
        !check_range(args, "columns", UINT16_MAX, error) ||
        !check_range(args, "timeout_ms", MAX_TIMEOUT_MS, error))
        return NULL;
    g_auto(GStrv) argv = json_get_strings(args, "argv");
    if (!argv[0] || !*argv[0])
        return fail_null(error, "exec.invalid", "the command is empty\nName a program to run.");
    g_auto(GStrv) environment = merge_environment(sandbox, args, error);
    if (!environment)
        return NULL;

    bool detach = json_get_bool(args, "detach");
    int64_t timeout_ms = json_get_integer(args, "timeout_ms", 0);
    ChannelCommand command = {
        .argv = (const char *const *)argv,
        .environment = (const char *const *)environment,
        .user = json_get_string(args, "user"),
        .workdir = json_get_string(args, "workdir"),
        .input = json_get_bool(args, "stdin") && !detach,
        .tty = json_get_bool(args, "tty"),
        .rows = get_dimension(args, "rows", DEFAULT_ROWS),
        .columns = get_dimension(args, "columns", DEFAULT_COLUMNS),
        .detach = detach,
        /* Only the guest can time a command that outlasts its client. */
        .kept = json_get_bool(args, "keep") && (detach || !timeout_ms),
        .timeout_ms = detach ? timeout_ms : 0,
    };
    Exec *exec = start(sandbox, command, error);
    if (!exec)
        return NULL;
    exec->relay.detach = detach;
    exec->relay.log_folder = json_get_bool(args, "log") ? sandbox_folder(sandbox) : NULL;
    if (detach || timeout_ms)
        exec->relay.deadline = deadline_in(detach ? RELAY_DETACH_TIMEOUT_MS : timeout_ms);
    return exec;
}

static bool check_attachable(Sandbox *sandbox, ChannelCommand command, GError **error)
{
    command.detach = true;
    g_autoptr(Exec) probe = start(sandbox, command, error);
    ChannelExit end;
    if (!probe || !channel_stream_finish(probe->relay.stream, deadline_in(RELAY_DETACH_TIMEOUT_MS),
                                         &end, error))
        return false;
    const char *name = sandbox_name(sandbox);
    if (end.status == WIRE_STATUS_CANNOT_RUN)
        return fail(error, "terminal.conflict", "the command in %s has no terminal", name);
    return end.status == 0 ||
           fail(error, "attach.not_found",
                "nothing that `kosa8 run` started is running in %s\nSee `kosa8 logs %s`, or start "
                "it again with `kosa8 run --name %s`.",
                name, name, name);
}

Exec *exec_attach(Sandbox *sandbox, const json_t *args, GError **error)
{
    static const Field fields[] = {
        { "tty", FIELD_BOOLEAN }, { "rows", FIELD_INTEGER }, { "columns", FIELD_INTEGER }, { 0 }
    };
    if (!json_check_fields(args, fields, error) || !check_range(args, "rows", UINT16_MAX, error) ||
        !check_range(args, "columns", UINT16_MAX, error))
        return NULL;
    ChannelCommand command = { .argv = (const char *[]){ NULL },
                               .kept = true,
                               .input = true,
                               .tty = json_get_bool(args, "tty"),
                               .rows = get_dimension(args, "rows", DEFAULT_ROWS),
                               .columns = get_dimension(args, "columns", DEFAULT_COLUMNS) };
    Exec *exec = check_attachable(sandbox, command, error) ? start(sandbox, command, error) : NULL;
    if (exec)
        exec->relay.log_folder = sandbox_folder(sandbox);
    return exec;
}

Exec *exec_start_tool(Sandbox *sandbox, const char *tool, const json_t *args, GError **error)
{
    if (!json_check_fields(args, tool_fields, error))
        return NULL;
    g_auto(GStrv) words = json_get_strings(args, "args");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, tool);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) argv = g_strv_builder_end(builder);

    const char *user = json_get_string(args, "user");
    ChannelCommand command = {
        .argv = (const char *const *)argv, .user = user ? user : "0", .tool = true, .input = true
    };
    return start(sandbox, command, error);
}

void exec_free(Exec *exec)
{
    if (!exec)
        return;
    channel_stream_free(exec->relay.stream);
    sandbox_unref(exec->sandbox);
    g_free(exec);
}

json_t *exec_relay(Exec *exec, int client)
{
    return exec_relay_stream(&exec->relay, client);
}
