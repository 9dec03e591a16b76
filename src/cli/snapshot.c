/* snapshot.c - named snapshots, which outlive their sandbox. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/approval.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/report.h"
#include "cli/shipping.h"

static bool run_create(Invocation *call, GError **error)
{
    const char *name = NULL;
    bool seal = false, encrypt = false;
    const Option options[] = {
        { "name", 0, OPTION_TEXT, &name, "SNAPSHOT", "Another way to give its name" },
        { "seal", 0, OPTION_FLAG, &seal, NULL, "Protect it from removal" },
        { "encrypt", 0, OPTION_FLAG, &encrypt, NULL,
          "Encrypt it, and all else that is saved of the sandbox" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 2, error))
        return false;
    if (name && call->args[1])
        return command_misused(call, error, "the snapshot is named twice");
    g_autoptr(json_t) args = json_object();
    args_set_flag(args, "seal", seal);
    args_set_flag(args, "encrypt", encrypt);
    if (!args_set_text(args, "sandbox", call->args[0], error) ||
        !args_set_text(args, "name", name ? name : call->args[1], error))
        return false;
    g_autoptr(json_t) snapshot = client_call("POST", "/v1/snapshots", args, error);
    return report_result(call, snapshot, "name");
}

static Table *new_snapshot_table(void)
{
    return table_new("NAME", "SANDBOX", "CREATED", "SIZE", "SEALED", "ENCRYPTED", "CLASSIFICATION",
                     NULL);
}

static void add_snapshot_row(Table *table, const json_t *snapshot)
{
    table_add(table, json_get_string(snapshot, "name"));
    table_add(table, json_get_string(snapshot, "sandbox"));
    table_add_time(table, json_get_string(snapshot, "created"));
    table_add_size(table, json_get_integer(snapshot, "size", -1));
    table_add(table, json_get_bool(snapshot, "sealed") ? "yes" : "no");
    table_add(table, json_get_bool(snapshot, "encrypted") ? "yes" : "no");
    table_add(table, json_get_string(snapshot, "classification"));
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "snapshots", "name", new_snapshot_table, add_snapshot_row };
    return report_listing(call, "/v1/snapshots", 0, &listing, error);
}

/* A name may have been used again since, and an import can claim any. */
static bool check_origin(const json_t *snapshot, GError **error)
{
    const char *name = json_get_string(snapshot, "sandbox");
    g_autoptr(json_t) sandbox = client_call_sandbox("GET", name, "", NULL, NULL);
    return !sandbox ||
           json_equal(json_object_get(sandbox, "lineage"), json_object_get(snapshot, "lineage")) ||
           fail(error, "snapshot.conflict",
                "the name %s now belongs to another sandbox\nSay which to restore into: `kosa8 "
                "snapshot restore %s SANDBOX`.",
                name, json_get_string(snapshot, "name"));
}

/* The sandbox that the snapshot was taken of. The caller frees it. */
static char *find_origin(const char *snapshot, GError **error)
{
    g_autoptr(json_t) result = client_call("GET", "/v1/snapshots", NULL, error);
    if (!result)
        return NULL;
    const json_t *all = json_object_get(result, "snapshots");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *entry = json_array_get(all, i);
        if (g_strcmp0(json_get_string(entry, "name"), snapshot) == 0 &&
            json_get_string(entry, "sandbox"))
            return check_origin(entry, error) ? g_strdup(json_get_string(entry, "sandbox")) : NULL;
    }
    return fail_null(error, "snapshot.not_found",
                     "there is no snapshot named %s\n`kosa8 snapshot ls` lists them.", snapshot);
}

typedef struct {
    bool yes, keep_secrets, disk_only;
} RestoreOptions;

static json_t *restore(const char *snapshot, const char *name, const RestoreOptions *options,
                       GError **error)
{
    g_autoptr(json_t) args = json_object();
    args_set_flag(args, "disk_only", options->disk_only);
    g_autoptr(json_t) existing = client_call_sandbox("GET", name, "", NULL, error);
    if (error_is(*error, "sandbox.not_found")) {
        g_clear_error(error);
        if (!args_set_text(args, "name", name, error) ||
            !args_set_text(args, "from", snapshot, error))
            return NULL;
        return client_call("POST", "/v1/sandboxes", args, error);
    }
    if (!existing || !args_set_text(args, "snapshot", snapshot, error))
        return NULL;
    if (!options->yes && can_confirm() && !approval_is_rehearsal() &&
        !confirm("Replace all that is in %s with the snapshot %s?", name, snapshot))
        return fail_null(error, "restore.denied", "%s was left as it is", name);
    args_set_flag(args, "protect_work", !options->yes && !can_confirm());
    args_set_flag(args, "keep_secrets", options->keep_secrets);
    return client_call_sandbox("POST", name, "/restore", args, error);
}

static bool run_restore(Invocation *call, GError **error)
{
    RestoreOptions given = { 0 };
    const Option options[] = {
        { "yes", 'y', OPTION_FLAG, &given.yes, NULL, "Do not ask" },
        { "keep-secrets", 0, OPTION_FLAG, &given.keep_secrets, NULL,
          "Let an existing sandbox keep its secrets" },
        { "disk-only", 0, OPTION_FLAG, &given.disk_only, NULL,
          "Only the files, with no processes" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 2, error))
        return false;
    g_autofree char *name =
        call->args[1] ? g_strdup(call->args[1]) : find_origin(call->args[0], error);
    g_autoptr(json_t) sandbox = name ? restore(call->args[0], name, &given, error) : NULL;
    return sandbox && (!given.keep_secrets || network_send_secrets(sandbox, error)) &&
           report_result(call, sandbox, "name");
}

static json_t *remove_one(const char *name, const json_t *args, GError **error)
{
    g_autofree char *path = client_path("/v1/snapshots/%s", name);
    return client_call("DELETE", path, args, error);
}

static bool run_rm(Invocation *call, GError **error)
{
    return report_removals(call, remove_one, "Remove it even if it is sealed", error);
}

static json_t *seal_one(const char *name, const json_t *args, GError **error)
{
    g_autofree char *path = client_path("/v1/snapshots/%s/seal", name);
    return client_call("POST", path, args, error);
}

static bool run_seal(Invocation *call, GError **error)
{
    return report_each(call, seal_one, NULL, NULL, error);
}

static bool run_export(Invocation *call, GError **error)
{
    const char *output = NULL;
    const Option options[] = {
        { "output", 'o', OPTION_TEXT, &output, "FILE",
          "Where to write (default: standard output)" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autofree char *route = client_path("/v1/snapshots/%s/export", call->args[0]);
    return report_download(call, "GET", route, NULL, output, error);
}

static bool run_import(Invocation *call, GError **error)
{
    const char *name = NULL;
    const Option options[] = {
        { "name", 0, OPTION_TEXT, &name, "SNAPSHOT", "Its name here (default: from the file's)" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    const char *path = call->args[0];
    bool piped = g_str_equal(path, "-");
    if (piped && !name)
        return command_misused(call, error, "a snapshot from standard input needs --name");
    auto_fd file = piped ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (!piped && file < 0)
        return fail_errno(error, "cannot read %s", path);

    g_autofree char *stem = g_path_get_basename(path);
    if (strrchr(stem, '.'))
        *strrchr(stem, '.') = '\0';
    g_autofree char *route = client_path("/v1/snapshots/%s", name ? name : stem);
    g_autoptr(json_t) snapshot = client_send_file("PUT", route, piped ? STDIN_FILENO : file, error);
    return report_result(call, snapshot, "name");
}

static const Command *const subcommands[] = {
    &(const Command){ "create", "Save a sandbox under a name", "[OPTIONS] SANDBOX [SNAPSHOT]",
                      "kosa8 snapshot create work ready", run_create, .reports = true },
    &(const Command){ "ls", "List the snapshots", "[OPTIONS]", "kosa8 snapshot ls", run_ls,
                      .reports = true },
    &(const Command){ "restore",
                      "Put a snapshot into its own sandbox or another, making it if need be",
                      "[OPTIONS] SNAPSHOT [SANDBOX]", "kosa8 snapshot restore ready", run_restore,
                      .reports = true, .gated = true },
    &(const Command){ "rm", "Remove snapshots", "[OPTIONS] SNAPSHOT...", "kosa8 snapshot rm ready",
                      run_rm, .reports = true, .gated = true },
    &(const Command){ "seal", "Protect snapshots from removal", "SNAPSHOT...",
                      "kosa8 snapshot seal ready", run_seal, .reports = true },
    &(const Command){ "export", "Write a snapshot as one file", "[OPTIONS] SNAPSHOT",
                      "kosa8 snapshot export ready -o ready.kosa8", run_export, .gated = true },
    &(const Command){ "import", "Check an exported snapshot, and add it", "[OPTIONS] FILE|-",
                      "kosa8 snapshot import ready.kosa8", run_import, .reports = true },
    &snapshot_key_command,
    &snapshot_push_command,
    &snapshot_pull_command,
    NULL,
};

const Command snapshot_command = {
    .name = "snapshot",
    .summary = "Keep, restore and move named snapshots",
    .subcommands = subcommands,
};
