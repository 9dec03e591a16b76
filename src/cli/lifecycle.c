/* lifecycle.c - looks at sandboxes, stops, starts and removes them. */
#include <stdio.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/report.h"

static Table *new_sandbox_table(void)
{
    return table_new("NAME", "STATE", "IMAGE", "CPUS", "MEMORY", "CREATED", "EXPIRES", "WORKSPACE",
                     NULL);
}

static void add_sandbox_row(Table *table, const json_t *sandbox)
{
    const char *live = json_get_string(sandbox, "live");
    table_add(table, json_get_string(sandbox, "name"));
    table_add(table, json_get_string(sandbox, "state"));
    table_add(table, json_get_string(sandbox, "image"));
    table_add_format(table, "%d", (int)json_get_integer(sandbox, "cpus", 0));
    table_add_size(table, json_get_integer(sandbox, "memory", -1));
    table_add_time(table, json_get_string(sandbox, "created"));
    table_add_time(table, json_get_string(sandbox, "expires"));
    if (live)
        table_add_format(table, "%s (live)", live);
    else
        table_add(table, json_get_string(sandbox, "workspace"));
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "sandboxes", "name", new_sandbox_table, add_sandbox_row };
    return report_listing(call, "/v1/sandboxes", 0, &listing, error);
}

const Command ls_command = {
    .name = "ls",
    .summary = "List the sandboxes",
    .usage = "[OPTIONS]",
    .example = "kosa8 ls",
    .run = run_ls,
    .reports = true,
};

static bool run_inspect(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    g_autoptr(json_t) sandbox = client_call_sandbox("GET", call->args[0], "", NULL, error);
    if (sandbox)
        print_json(sandbox);
    return sandbox != NULL;
}

const Command inspect_command = {
    .name = "inspect",
    .summary = "Show all about a sandbox, as JSON",
    .usage = "SANDBOX",
    .example = "kosa8 inspect work",
    .run = run_inspect,
    .reports = true,
};

static json_t *stop_one(const char *name, const json_t *args, GError **error)
{
    return client_call_sandbox("POST", name, "/stop", args, error);
}

static json_t *suspend_one(const char *name, const json_t *args, GError **error)
{
    return client_call_sandbox("POST", name, "/suspend", args, error);
}

/* The daemon forgets secrets when it ends, so we offer them again. */
static json_t *wake(const char *name, const char *suffix, const json_t *args, GError **error)
{
    g_autoptr(json_t) sandbox = client_call_sandbox("POST", name, suffix, args, error);
    return sandbox && network_send_secrets(sandbox, error) ? g_steal_pointer(&sandbox) : NULL;
}

static json_t *start_one(const char *name, const json_t *args, GError **error)
{
    return wake(name, "/start", args, error);
}

static json_t *resume_one(const char *name, const json_t *args, GError **error)
{
    return wake(name, "/resume", args, error);
}

static bool run_stop(Invocation *call, GError **error)
{
    return report_each(call, stop_one, NULL, NULL, error);
}

const Command stop_command = {
    .name = "stop",
    .summary = "End a sandbox's processes, and keep its disk",
    .usage = "SANDBOX...",
    .example = "kosa8 stop work",
    .run = run_stop,
    .reports = true,
};

static bool run_start(Invocation *call, GError **error)
{
    return report_each(call, start_one, NULL, NULL, error);
}

const Command start_command = {
    .name = "start",
    .summary = "Start a stopped sandbox, or resume a suspended one",
    .usage = "SANDBOX...",
    .example = "kosa8 start work",
    .run = run_start,
    .reports = true,
};

static bool run_suspend(Invocation *call, GError **error)
{
    return report_each(call, suspend_one, NULL, NULL, error);
}

const Command suspend_command = {
    .name = "suspend",
    .summary = "Save a sandbox to disk, processes and all, and free its memory",
    .usage = "SANDBOX...",
    .example = "kosa8 suspend work",
    .run = run_suspend,
    .reports = true,
};

static bool run_resume(Invocation *call, GError **error)
{
    const Option flag = { "disk-only", .help = "Keep the files, and give up the processes" };
    return report_each(call, resume_one, &flag, "disk_only", error);
}

const Command resume_command = {
    .name = "resume",
    .summary = "Carry on a suspended sandbox where it left off",
    .usage = "[OPTIONS] SANDBOX...",
    .example = "kosa8 resume work",
    .run = run_resume,
    .reports = true,
};

static json_t *remove_one(const char *name, const json_t *args, GError **error)
{
    json_t *result = client_call_sandbox("DELETE", name, "", args, error);
    if (!error_is(*error, "workspace.conflict"))
        return result;
    g_autofree char *cause = error_cause(*error);
    if (!confirm("kosa8: %s. Remove it anyway?", cause))
        return NULL;
    g_clear_error(error);
    g_autoptr(json_t) forced = json_deep_copy(args);
    args_set_flag(forced, "force", true);
    return client_call_sandbox("DELETE", name, "", forced, error);
}

static bool run_rm(Invocation *call, GError **error)
{
    return report_removals(call, remove_one, "Remove it even if it has unapplied work", error);
}

const Command rm_command = {
    .name = "rm",
    .summary = "Remove sandboxes, with their disks and checkpoints",
    .usage = "[OPTIONS] SANDBOX...",
    .example = "kosa8 rm work\nkosa8 rm -f $(kosa8 ls -q)",
    .run = run_rm,
    .gated = true,
    .reports = true,
};

static bool run_ttl(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 2, 2, error))
        return false;
    int64_t milliseconds = 0;
    if (!g_str_equal(call->args[1], "off")) {
        if (!text_parse_duration("the time to live", call->args[1], &milliseconds, error))
            return false;
        if (milliseconds == 0)
            return command_misused(call, error, "the time to live must be above zero, or \"off\"");
    }
    g_autoptr(json_t) args = json_pack("{s:I}", "ttl_ms", (json_int_t)milliseconds);
    g_autoptr(json_t) sandbox = client_call_sandbox("POST", call->args[0], "/ttl", args, error);
    return report_result(call, sandbox, "expires");
}

const Command ttl_command = {
    .name = "ttl",
    .summary = "Set how long from now a sandbox may live",
    .usage = "SANDBOX DURATION|off",
    .example = "kosa8 ttl work 2h",
    .run = run_ttl,
    .gated = true,
    .reports = true,
};
