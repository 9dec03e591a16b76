/* checkpoint.c - checkpoint, checkpoints, rewind and fork. */
#include "cli/approval.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/report.h"

static bool run_checkpoint(Invocation *call, GError **error)
{
    const char *label = NULL;
    bool seal = false, encrypt = false;
    const Option options[] = {
        { "label", 'l', OPTION_TEXT, &label, "LABEL", "A name to rewind to" },
        { "seal", 0, OPTION_FLAG, &seal, NULL, "Never evict it to make room for a newer one" },
        { "encrypt", 0, OPTION_FLAG, &encrypt, NULL,
          "Encrypt it, and all else that is saved of the sandbox" },
        { 0 },
    };
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, options, 1, 1, error) || !args_set_text(args, "label", label, error))
        return false;
    args_set_flag(args, "seal", seal);
    args_set_flag(args, "encrypt", encrypt);
    g_autoptr(json_t) checkpoint =
        client_call_sandbox("POST", call->args[0], "/checkpoints", args, error);
    return report_result(call, checkpoint, "id");
}

const Command checkpoint_command = {
    .name = "checkpoint",
    .summary = "Save a sandbox's memory and disk, to rewind to",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 checkpoint work --label tests-pass",
    .run = run_checkpoint,
    .reports = true,
};

static Table *new_checkpoint_table(void)
{
    return table_new("ID", "LABEL", "CREATED", "SIZE", "SEALED", "ENCRYPTED", NULL);
}

static void add_checkpoint_row(Table *table, const json_t *checkpoint)
{
    table_add(table, json_get_string(checkpoint, "id"));
    table_add(table, json_get_string(checkpoint, "label"));
    table_add_time(table, json_get_string(checkpoint, "created"));
    table_add_size(table, json_get_integer(checkpoint, "size", -1));
    table_add(table, json_get_bool(checkpoint, "sealed") ? "yes" : "no");
    table_add(table, json_get_bool(checkpoint, "encrypted") ? "yes" : "no");
}

static bool run_checkpoints(Invocation *call, GError **error)
{
    const Listing listing = { "checkpoints", "id", new_checkpoint_table, add_checkpoint_row };
    return report_listing(call, "/v1/sandboxes/%s/checkpoints", 1, &listing, error);
}

const Command checkpoints_command = {
    .name = "checkpoints",
    .summary = "List a sandbox's checkpoints, the oldest first",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 checkpoints work",
    .run = run_checkpoints,
    .reports = true,
};

static bool run_rewind(Invocation *call, GError **error)
{
    const char *to = NULL;
    bool yes = false, drop_secrets = false, disk_only = false;
    const Option options[] = {
        { "to", 0, OPTION_TEXT, &to, "CHECKPOINT", "A label or an ID (default: the latest)" },
        { "yes", 'y', OPTION_FLAG, &yes, NULL, "Do not ask" },
        { "drop-secrets", 0, OPTION_FLAG, &drop_secrets, NULL, "Take its secrets away too" },
        { "disk-only", 0, OPTION_FLAG, &disk_only, NULL, "Only the files, with no processes" },
        { 0 },
    };
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, options, 1, 1, error) || !args_set_text(args, "to", to, error))
        return false;
    const char *name = call->args[0];
    if (!yes && can_confirm() && !approval_is_rehearsal() &&
        !confirm("Rewind %s to %s, and lose all that it did since?", name,
                 to ? to : "its latest checkpoint"))
        return fail(error, "rewind.denied", "%s was left as it is", name);

    args_set_flag(args, "protect_work", !yes && !can_confirm());
    args_set_flag(args, "drop_secrets", drop_secrets);
    args_set_flag(args, "disk_only", disk_only);
    g_autoptr(json_t) sandbox = client_call_sandbox("POST", name, "/rewind", args, error);
    const json_t *checkpoint = json_object_get(sandbox, "checkpoint");
    if (call->json || !json_get_string(checkpoint, "id"))
        return report_result(call, sandbox, "name");
    const char *label = json_get_string(checkpoint, "label");
    print_line("Rewound %s to %s", name, label ? label : json_get_string(checkpoint, "id"));
    return true;
}

const Command rewind_command = {
    .name = "rewind",
    .summary = "Take a sandbox back to a checkpoint",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 rewind work --to tests-pass",
    .run = run_rewind,
    .gated = true,
    .reports = true,
};

static bool run_fork(Invocation *call, GError **error)
{
    uint64_t count = 1;
    const char *classification = NULL;
    bool keep_secrets = false;
    const Option options[] = {
        { "count", 'n', OPTION_COUNT, &count, "N", "How many clones (default 1)" },
        { "keep-secrets", 0, OPTION_FLAG, &keep_secrets, NULL, "Give the clones its secrets" },
        { "classification", 0, OPTION_TEXT, &classification, "LEVEL", "Raise the clones' label" },
        { 0 },
    };
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, options, 1, 1, error) ||
        !args_set_text(args, "classification", classification, error))
        return false;
    json_object_set_new(args, "count", json_integer((json_int_t)count));
    args_set_flag(args, "keep_secrets", keep_secrets);
    g_autoptr(json_t) result = client_call_sandbox("POST", call->args[0], "/fork", args, error);
    if (!result || call->json)
        return report_result(call, result, "name");
    const json_t *clones = json_object_get(result, "sandboxes");
    for (size_t i = 0; i < json_array_size(clones); i++)
        report_result(call, json_array_get(clones, i), "name");
    return true;
}

const Command fork_command = {
    .name = "fork",
    .summary = "Clone a running sandbox, processes and all, and print the new names",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 fork work -n 4",
    .run = run_fork,
    .gated = true,
    .reports = true,
};
