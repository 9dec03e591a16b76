/* commands.c - `kosa8 approval`. Showing and signing need no daemon, state or network. */
#include "cli/commands.h"

#include "cli/approval/request.h"
#include "cli/approval/show.h"
#include "cli/client.h"
#include "cli/key.h"
#include "cli/print.h"
#include "cli/report.h"

static bool run_show(Invocation *call, GError **error)
{
    g_autoptr(ApprovalRecord) record =
        command_parse(call, NULL, 1, 1, error) ? request_file_read(call->args[0], error) : NULL;
    if (record)
        request_show(record, call->json);
    return record != NULL;
}

static bool get_consent(const ApprovalRecord *record, bool yes, GError **error)
{
    if (record->expires <= g_get_real_time())
        return fail(error, "approval.denied", "the request expired at %s\nHave it made again.",
                    json_get_string(record->request, "expires"));
    if (!yes && !can_confirm())
        return fail(error, "confirmation.required",
                    "nothing was signed, since there is no terminal to ask at\n"
                    "Read the request, and add -y to approve it.");
    return yes || confirm("Approve this?") || fail(error, "approval.denied", "nothing was signed");
}

/* Another approver may have signed the same file while this one was reading it. */
static bool save_signature(const char *path, ApprovalRecord *record, GError **error)
{
    g_autoptr(ApprovalRecord) now = request_file_read(path, error);
    if (now && !g_str_equal(now->id, record->id))
        return fail(error, "approval.conflict",
                    "%s now holds another request, which was not signed\nRead it again.", path);
    return now && approval_record_merge(record, now, error) &&
           request_file_write(path, record, error);
}

static bool run_sign(Invocation *call, GError **error)
{
    const char *key_name = NULL;
    bool yes = false;
    const Option options[] = {
        { "key", 0, OPTION_TEXT, &key_name, "KEY", "Your key: a PEM file or a pkcs11: URI" },
        { "yes", 'y', OPTION_FLAG, &yes, NULL, "Do not ask" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (!key_name)
        return command_misused(call, error, "--key is missing");
    if (call->json && !yes)
        return command_misused(call, error, "--json shows nothing before signing, so it needs -y");
    g_autoptr(ApprovalRecord) record = request_file_read(call->args[0], error);
    if (!record)
        return false;
    if (!call->json)
        request_show(record, false);
    g_autoptr(Key) key =
        get_consent(record, yes, error) ? cli_open_private_key(key_name, error) : NULL;
    if (!key || !approval_record_sign(record, key, error) ||
        !save_signature(call->args[0], record, error))
        return false;
    if (call->json)
        request_show(record, true);
    else
        print_notice("approved with the key %.16s; give %s to the next approver or the requester",
                     key_id(key), call->args[0]);
    return true;
}

static bool run_submit(Invocation *call, GError **error)
{
    g_autoptr(ApprovalRecord) record = command_parse(call, NULL, 1, ANY_NUMBER, error)
                                           ? request_file_read(call->args[0], error)
                                           : NULL;
    if (!record)
        return false;
    for (const char *const *path = call->args + 1; *path; path++) {
        g_autoptr(ApprovalRecord) copy = request_file_read(*path, error);
        if (!copy || !approval_record_merge(record, copy, error))
            return false;
    }
    g_autoptr(json_t) args = json_pack("{sO}", "record", record->json);
    g_autoptr(json_t) granted = client_call("POST", "/v1/approvals", args, error);
    return report_result(call, granted, "id");
}

static bool run_request(Invocation *call, GError **error)
{
    RequestOptions request = { 0 };
    const Option options[] = { REQUEST_OPTIONS(request), { 0 } };
    if (!command_parse(call, options, 2, ANY_NUMBER, error))
        return false;
    if (!request.key)
        return command_misused(call, error, "--key is missing");
    request.path = call->args[call->arg_count - 1];
    g_autoptr(json_t) described = json_array();
    for (size_t i = 0; i + 1 < call->arg_count; i++) {
        g_autofree char *route = client_path("/v1/approvals/refused/%s", call->args[i]);
        g_autoptr(json_t) refused = client_call("GET", route, NULL, error);
        if (!refused)
            return false;
        json_array_append(described, refused);
    }
    return request_write(call, &request, described, error);
}

static Table *new_approval_table(void)
{
    return table_new("ID", "STATE", "REQUESTER", "EXPIRES", "ACTIONS", NULL);
}

static void add_approval_row(Table *table, const json_t *approval)
{
    g_auto(GStrv) actions = json_get_strings(approval, "actions");
    g_autofree char *joined = g_strjoinv(", ", actions);
    table_add(table, json_get_string(approval, "id"));
    table_add(table, json_get_string(approval, "state"));
    table_add(table, json_get_string(approval, "requester"));
    table_add_time(table, json_get_string(approval, "expires"));
    table_add(table, joined);
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "approvals", "id", new_approval_table, add_approval_row };
    return report_listing(call, "/v1/approvals", 0, &listing, error);
}

static const Command *const subcommands[] = {
    &(const Command){ "show", "Say in plain words what a request asks for", "[OPTIONS] REQUEST",
                      "kosa8 approval show rm.request", run_show, .reports = true },
    &(const Command){ "sign", "Read a request, and approve it", "[OPTIONS] REQUEST --key KEY",
                      "kosa8 approval sign rm.request --key my.key\n"
                      "kosa8 approval sign rm.request --key 'pkcs11:token=my-card'",
                      run_sign, .reports = true },
    &(const Command){ "submit", "Hand in a request, or several signed copies, and print its ID",
                      "[OPTIONS] REQUEST...",
                      "kosa8 rm work --approval $(kosa8 approval submit rm.request)", run_submit,
                      .reports = true },
    &(const Command){ "request", "Write a request for calls that an agent or Docker was refused",
                      "[OPTIONS] REFERENCE... FILE --key KEY",
                      "kosa8 approval request 5d41402abc4b2a76b971 call.request --key my.key",
                      run_request, .reports = true },
    &(const Command){ "ls", "List the approvals that were granted", "[OPTIONS]",
                      "kosa8 approval ls", run_ls, .reports = true },
    NULL,
};

const Command approval_command = {
    .name = "approval",
    .summary = "Read, sign and submit requests for approval",
    .usage = "COMMAND",
    .example = "kosa8 rm work --request-approval rm.request --key my.key",
    .subcommands = subcommands,
};
