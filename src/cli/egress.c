#include "cli/egress.h"

#include "cli/client.h"
#include "cli/command.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/table.h"

static const char *text_of(const json_t *entry, const char *key)
{
    const char *text = json_get_string(entry, key);
    return text ? text : "";
}

char *egress_entry_target(const json_t *entry)
{
    GString *target = g_string_new(text_of(entry, "method"));
    if (target->len)
        g_string_append_c(target, ' ');
    g_string_append(target, text_of(entry, *text_of(entry, "name") ? "name" : "address"));
    int64_t port = json_get_integer(entry, "port", 0);
    if (port)
        g_string_append_printf(target, ":%d", (int)port);
    g_string_append(target, text_of(entry, "path"));
    return g_string_free(target, false);
}

static void print_list(const char *label, const json_t *result, const char *key)
{
    g_auto(GStrv) words = json_get_strings(result, key);
    g_autofree char *joined = g_strjoinv(" ", words);
    if (*joined)
        print_line("%-10s %s", label, joined);
}

static void print_policy(const json_t *result)
{
    const char *mode = text_of(result, "egress");
    bool has_rules = json_array_size(json_object_get(result, "allow")) > 0;
    print_line("%-10s %s%s", "Policy:", mode,
               has_rules && g_str_equal(mode, "deny") ? ", but for these rules" : "");
    print_list("Allow:", result, "allow");
    print_list("Download:", result, "downloads");

    size_t i;
    const json_t *route;
    json_array_foreach (json_object_get(result, "routes"), i, route)
        print_line("%-10s %s (%s)", "Brokered:", text_of(route, "upstream"),
                   text_of(route, "name"));
}

static void add_common_cells(Table *table, const json_t *entry)
{
    g_autofree char *target = egress_entry_target(entry);
    table_add(table, target);
    table_add(table, text_of(entry, "protocol"));
    table_add_format(table, "%" G_GINT64_FORMAT, json_get_integer(entry, "count", 1));
}

static void print_allowed(const json_t *entries)
{
    g_autoptr(Table) table = table_new("ALLOWED", "PROTOCOL", "COUNT", "RULE", NULL);
    size_t i;
    const json_t *entry;
    json_array_foreach (entries, i, entry) {
        add_common_cells(table, entry);
        table_add(table, text_of(entry, "rule"));
    }
    print_line("%s", "");
    table_print(table);
}

/* Quoted only where a shell would expand it. */
static char *flag_for(const char *rule)
{
    if (!*rule)
        return NULL;
    g_autofree char *word = strchr(rule, '*') ? g_shell_quote(rule) : g_strdup(rule);
    return g_strconcat("--egress-allow ", word, NULL);
}

static void print_denied(const json_t *entries, const char *sandbox)
{
    g_autoptr(Table) table = table_new("DENIED", "PROTOCOL", "COUNT", "REASON", "TO ALLOW", NULL);
    bool any_rule = false;
    size_t i;
    const json_t *entry;
    json_array_foreach (entries, i, entry) {
        g_autofree char *reason = g_strdelimit(g_strdup(text_of(entry, "reason")), "_", ' ');
        g_autofree char *flag = flag_for(text_of(entry, "rule"));
        add_common_cells(table, entry);
        table_add(table, reason);
        table_add(table, flag);
        any_rule = any_rule || flag;
    }
    print_line("%s", "");
    table_print(table);
    if (!any_rule)
        return;
    print_line("%s", "");
    print_line("To allow one now: kosa8 sandbox egress %s --allow RULE", sandbox);
}

static void print_egress(const json_t *result, const char *sandbox)
{
    const json_t *allowed = json_object_get(result, "allowed");
    const json_t *denied = json_object_get(result, "denied");
    print_policy(result);
    if (json_array_size(allowed))
        print_allowed(allowed);
    if (json_array_size(denied))
        print_denied(denied, sandbox);
    int64_t overflow = json_get_integer(result, "overflow", 0);
    if (overflow)
        print_line("%" G_GINT64_FORMAT " more did not fit in these lists.", overflow);
}

static bool run_egress(Invocation *call, GError **error)
{
    const char *const *allow = NULL, *const *revoke = NULL;
    const Option options[] = {
        { "allow", 0, OPTION_LIST, &allow, "RULE",
          "Admit a name, *.domain, address or CIDR, with an optional :PORT" },
        { "revoke", 0, OPTION_LIST, &revoke, "RULE", "Withdraw a rule, and end its connections" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    bool changes = *allow || *revoke;
    g_autoptr(json_t) change = changes ? network_change_request(allow, revoke, error) : NULL;
    if (changes && !change)
        return false;

    g_autoptr(json_t) result =
        client_call_sandbox(changes ? "POST" : "GET", call->args[0], "/egress", change, error);
    if (!result)
        return false;
    /* A sandbox's first rule may bring the host's proxy with it, and that may have a password. */
    g_autoptr(json_t) sandbox = json_pack("{ss sO}", "name", call->args[0], "network", result);
    if (*allow && !network_send_secrets(sandbox, error))
        return false;
    if (call->json)
        print_json(result);
    else if (changes)
        print_policy(result);
    else
        print_egress(result, call->args[0]);
    return true;
}

const Command egress_command = {
    .name = "egress",
    .summary = "Show what a sandbox reached and was denied, or change its rules",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 sandbox egress dev\n"
               "kosa8 sandbox egress dev --allow example.com --revoke '*.example.org'",
    .run = run_egress,
    .gated = true,
    .reports = true,
};
