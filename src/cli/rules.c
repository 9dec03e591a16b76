#include "cli/rules.h"

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/hook.h"
#include "cli/print.h"
#include "cli/report.h"
#include "rules/lint.h"

#define DEFAULT_HISTORY_LIMIT 1000
#define SHOWN_ARGUMENTS_LENGTH 100

static void print_warnings(const char *path, const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        print_notice("%s: warning: %s", path, json_string_value(json_array_get(warnings, i)));
}

bool rules_add_to_request(json_t *request, const char *path, GError **error)
{
    g_autoptr(RuleSet) set = path ? rule_set_load(path, error) : NULL;
    if (!set)
        return !path;
    g_autoptr(json_t) warnings = rule_set_lint(set);
    print_warnings(path, warnings);
    return json_object_set_new(request, "rules", json_deep_copy(rule_set_document(set))) == 0;
}

static bool run_check(Invocation *call, GError **error)
{
    bool strict = false;
    const Option options[] = {
        { "strict", 0, OPTION_FLAG, &strict, NULL, "Fail on a warning too" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(RuleSet) set = rule_set_load(call->args[0], error);
    if (!set)
        return false;
    const json_t *document = rule_set_document(set);
    size_t rules = json_array_size(json_object_get(document, "rules"));
    g_autoptr(json_t) warnings = rule_set_lint(set);
    call->exit_status = strict && json_array_size(warnings) > 0;
    if (call->json) {
        g_autoptr(json_t) report = json_pack("{ss sO sO}", "digest", rule_set_digest(set),
                                             "warnings", warnings, "document", document);
        print_json(report);
    } else {
        print_warnings(call->args[0], warnings);
        print_line("%s: %zu rule%s, digest %s", call->args[0], rules, rules == 1 ? "" : "s",
                   rule_set_digest(set));
    }
    return true;
}

static bool run_set(Invocation *call, GError **error)
{
    g_autoptr(json_t) request = json_object();
    if (!command_parse(call, NULL, 2, 2, error) ||
        !rules_add_to_request(request, call->args[1], error))
        return false;
    g_autoptr(json_t) result = client_call_sandbox("PUT", call->args[0], "/rules", request, error);
    return report_result(call, result, "digest");
}

static bool run_show(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    g_autoptr(json_t) result = client_call_sandbox("GET", call->args[0], "/rules", NULL, error);
    if (!result)
        return false;
    const json_t *own = json_object_get(result, "rules");
    if (call->json || json_is_object(own))
        print_json(call->json ? result : own);
    else
        print_notice("%s has no rules of its own", call->args[0]);
    if (!call->json && json_is_object(json_object_get(result, "policy_rules")))
        print_notice("the policy's rules hold as well; --json shows them");
    return true;
}

/* The daemon gives a page at a time, from the newest back. */
static json_t *fetch_history(const char *sandbox, uint64_t limit, GError **error)
{
    g_autoptr(json_t) calls = json_array();
    for (;;) {
        g_autoptr(json_t) args =
            json_pack("{sI sI}", "before", json_get_integer(json_array_get(calls, 0), "entry", 0),
                      "limit", (json_int_t)(limit - json_array_size(calls)));
        g_autoptr(json_t) page = client_call_sandbox("GET", sandbox, "/rules/history", args, error);
        json_t *older = json_object_get(page, "calls");
        size_t count = json_array_size(older);
        json_array_extend(older, calls);
        if (count == 0 || json_array_size(older) >= limit)
            return g_steal_pointer(&page);
        json_decref(calls);
        calls = json_incref(older);
    }
}

static void add_call(Table *table, const json_t *call)
{
    static const char *const keys[] = { "sandbox", "tool", "outcome", "rule" };
    table_add_time(table, json_get_string(call, "time"));
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        table_add(table, json_get_string(call, keys[i]));
    g_autofree char *arguments = json_canonical(json_object_get(call, "arguments"));
    bool cut = g_utf8_strlen(arguments, -1) > SHOWN_ARGUMENTS_LENGTH;
    if (cut)
        *g_utf8_offset_to_pointer(arguments, SHOWN_ARGUMENTS_LENGTH) = '\0';
    table_add_format(table, "%s%s", arguments, cut ? "..." : "");
}

static bool run_history(Invocation *call, GError **error)
{
    uint64_t limit = DEFAULT_HISTORY_LIMIT;
    const Option options[] = {
        { "limit", 'n', OPTION_COUNT, &limit, "N", "Show the last N calls (default 1000)" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(json_t) result = fetch_history(call->args[0], limit, error);
    if (!result)
        return false;
    if (call->json) {
        print_json(result);
        return true;
    }
    g_autoptr(Table) table =
        table_new("TIME", "SANDBOX", "TOOL", "OUTCOME", "RULE", "ARGUMENTS", NULL);
    const json_t *calls = json_object_get(result, "calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        add_call(table, json_array_get(calls, i));
    table_print(table);
    return true;
}

static const Command check_command = {
    .name = "check",
    .summary = "Find the mistakes in a rule file",
    .usage = "[OPTIONS] FILE",
    .example = "kosa8 rules check rules.yaml",
    .run = run_check,
    .reports = true,
};

static const Command set_command = {
    .name = "set",
    .summary = "Replace a sandbox's rules while it runs, keeping its history",
    .usage = "SANDBOX FILE",
    .example = "kosa8 rules set dev rules.yaml",
    .run = run_set,
    .gated = true,
    .reports = true,
};

static const Command show_command = {
    .name = "show",
    .summary = "Print the rules that a sandbox is under",
    .usage = "SANDBOX",
    .example = "kosa8 rules show dev > rules.json",
    .run = run_show,
    .reports = true,
};

static const Command history_command = {
    .name = "history",
    .summary = "List the allowed calls of a sandbox and its lineage",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 rules history dev -n 20",
    .run = run_history,
    .reports = true,
};

static const Command *const subcommands[] = {
    &check_command,   &rules_test_command,  &set_command, &show_command,
    &history_command, &rules_serve_command, NULL,
};

const Command rules_command = {
    .name = "rules",
    .summary = "Judge tool calls by their arguments and history",
    .subcommands = subcommands,
};
