/* approve.c - `kosa8 mcp approve`: lists held calls, and answers one. */
#include "cli/client.h"
#include "cli/mcp/mcp.h"
#include "cli/print.h"
#include "cli/report.h"
#include "crypto/digest.h"
#include "rules/held.h"

static void show_list(const json_t *calls)
{
    g_autoptr(Table) table =
        table_new("ID", "AGENT", "SERVER", "TOOL", "RULE", "STATE", "EXPIRES", NULL);
    static const char *const keys[] = { "id", "agent", "server", "tool", "rule" };
    size_t i;
    json_t *held;
    json_array_foreach (calls, i, held) {
        for (size_t k = 0; k < G_N_ELEMENTS(keys); k++)
            table_add(table, json_get_string(held, keys[k]));
        table_add(table, json_get_bool(held, "approved") ? "approved" : "waiting");
        table_add_time(table, json_get_string(held, "expires"));
    }
    table_print(table);
}

static void show_call(const json_t *held)
{
    print_line("%s asks to call %s of %s, which rule %s holds, with:",
               json_get_string(held, "agent"), json_get_string(held, "tool"),
               json_get_string(held, "server"), json_get_string(held, "rule"));
    g_autofree char *arguments = mcp_visible_json(json_object_get(held, "arguments"));
    mcp_print_indented(arguments);
}

static json_t *approve(const json_t *listing, const char *id, const Consent *consent,
                       GError **error)
{
    json_t *held = NULL, *candidate;
    size_t i;
    json_array_foreach (json_object_get(listing, "calls"), i, candidate)
        if (g_strcmp0(json_get_string(candidate, "id"), id) == 0)
            held = candidate;
    if (!held)
        return fail_null(error, "call.not_found",
                         "no call is held as '%s'; it may have expired\n"
                         "`kosa8 mcp approve` lists those that are.",
                         id);
    if (!mcp_check_key(consent, listing, error))
        return NULL;

    /* An ID names one exact call, so a script that gives one need not be asked. */
    bool asks = !consent->yes && can_confirm();
    if (asks || !consent->quiet)
        show_call(held);
    if (asks && !confirm("Allow this call, once?"))
        return fail_null(error, "confirmation.denied", "the call is still held");

    g_autofree char *shown = json_canonical(json_object_get(held, "arguments"));
    g_autofree char *digest = digest_hex_of(shown, strlen(shown));
    json_object_set_new(held, "digest", json_string(digest));
    g_autofree char *statement = held_statement(held);
    g_autofree char *path = client_path("/v1/mcp/held/%s/approve", id);
    g_autoptr(json_t) args = json_object();
    return mcp_sign(consent, statement, args, error) ? client_call("POST", path, args, error)
                                                     : NULL;
}

static bool run_approve(Invocation *call, GError **error)
{
    Consent consent = { 0 };
    bool deny = false;
    const Option options[] = {
        { "yes", 'y', OPTION_FLAG, &consent.yes, NULL, "Do not ask" },
        { "deny", 0, OPTION_FLAG, &deny, NULL, "Forget the call, or take back its approval" },
        { "key", 0, OPTION_TEXT, &consent.key, "KEY", "Sign with this key, as a policy requires" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 1, error))
        return false;
    const char *id = call->args[0];
    if (!id && (deny || consent.yes || consent.key))
        return command_misused(call, error, "name the call by its ID");
    consent.quiet = call->json;

    g_autofree char *path = id ? client_path("/v1/mcp/held/%s", id) : NULL;
    g_autoptr(json_t) reply = deny ? client_call("DELETE", path, NULL, error)
                                   : client_call("GET", "/v1/mcp/held", NULL, error);
    if (reply && !id && !call->json) {
        show_list(json_object_get(reply, "calls"));
        return true;
    }
    if (!reply || !id || deny)
        return report_result(call, reply, "id");
    g_autoptr(json_t) result = approve(reply, id, &consent, error);
    if (result && call->json)
        print_json(result);
    else if (result)
        print_notice("approved; the agent may repeat that call once, within ten minutes");
    return result != NULL;
}

const Command mcp_approve_command = {
    .name = "approve",
    .summary = "List the calls that wait for a person, or let one through",
    .usage = "[OPTIONS] [ID]",
    .example = "kosa8 mcp approve\nkosa8 mcp approve 3f9a1c0b7d2e",
    .run = run_approve,
    .reports = true,
};
