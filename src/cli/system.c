/* system.c - what kosa8 holds on this host: disk space and warm spares. */
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/report.h"

static char *size_under(const json_t *result, const char *key)
{
    return text_format_size((uint64_t)json_get_integer(result, key, 0));
}

static bool run_df(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 0, 0, error))
        return false;
    g_autoptr(json_t) usage = client_call("GET", "/v1/system/df", NULL, error);
    if (!usage || call->json)
        return report_result(call, usage, "total");

    g_autoptr(Table) table = table_new("KIND", "COUNT", "SIZE", NULL);
    const json_t *kinds = json_object_get(usage, "kinds");
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        const json_t *kind = json_array_get(kinds, i);
        table_add(table, json_get_string(kind, "kind"));
        table_add_format(table, "%d", (int)json_get_integer(kind, "count", 0));
        table_add_size(table, json_get_integer(kind, "size", -1));
    }
    table_print(table);
    g_autofree char *total = size_under(usage, "total");
    g_autofree char *reclaimable = size_under(usage, "reclaimable");
    print_line("In all %s, of which `kosa8 system prune` would free %s.", total, reclaimable);
    return true;
}

static bool run_prune(Invocation *call, GError **error)
{
    bool force = false;
    const Option options[] = {
        { "force", 'f', OPTION_FLAG, &force, NULL, "Changes nothing: it never asks" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;
    g_autoptr(json_t) result = client_call("POST", "/v1/system/prune", NULL, error);
    if (!result || call->json)
        return report_result(call, result, "reclaimed");
    g_autofree char *reclaimed = size_under(result, "reclaimed");
    print_line("Freed %s.", reclaimed);
    return true;
}

static bool run_spares(Invocation *call, GError **error)
{
    uint64_t count = 0;
    if (!command_parse(call, NULL, 1, 1, error) ||
        (!g_str_equal(call->args[0], "off") &&
         !text_parse_count("the number of spares", call->args[0], 0, INT32_MAX, &count, error)))
        return false;
    g_autoptr(json_t) args = json_pack("{s:I}", "count", (json_int_t)count);
    g_autoptr(json_t) result = client_call("PUT", "/v1/system/spares", args, error);
    return report_result(call, result, "count");
}

static const Command *const system_subcommands[] = {
    &(const Command){ "df", "Show the disk space in use", "[OPTIONS]", "kosa8 system df", run_df,
                      .reports = true },
    &(const Command){ "prune", "Free the space that no sandbox, checkpoint or snapshot needs",
                      "[OPTIONS]", "kosa8 system prune", run_prune, .reports = true,
                      .gated = true },
    &(const Command){ "spares", "Set how many warm machines wait to become sandboxes", "N|off",
                      "kosa8 system spares 2", run_spares, .reports = true },
    NULL,
};

const Command system_command = {
    .name = "system",
    .summary = "Manage disk space and warm spares",
    .subcommands = system_subcommands,
};
