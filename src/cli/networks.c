#include "cli/networks.h"

#include "base/text.h"
#include "cli/client.h"
#include "cli/print.h"
#include "cli/report.h"

static bool check_aliases(const char *const *aliases, GError **error)
{
    for (; *aliases; aliases++)
        if (!text_check_name("alias", *aliases, error))
            return false;
    return true;
}

bool networks_add_to_request(json_t *request, const char *const *networks,
                             const char *const *aliases, GError **error)
{
    if (!networks[0])
        return !aliases[0] || fail(error, "usage.invalid",
                                   "--network-alias needs a network\nAdd --network NETWORK.");
    json_t *list = json_array();
    json_object_set_new(request, "networks", list);
    for (; *networks; networks++) {
        json_t *wanted = json_object();
        json_array_append_new(list, wanted);
        if (!check_aliases(aliases, error) || !args_set_text(wanted, "name", *networks, error))
            return false;
        json_object_set_new(wanted, "aliases", json_from_strings(aliases));
    }
    return true;
}

static json_t *call_network(const char *method, const char *name, const char *suffix,
                            const json_t *args, GError **error)
{
    g_autofree char *network = client_path("/v1/networks/%s", name);
    g_autofree char *path = g_strconcat(network, suffix, NULL);
    return client_call(method, path, args, error);
}

static bool run_create(Invocation *call, GError **error)
{
    const char *const *assignments = NULL;
    const Option options[] = {
        { "label", 0, OPTION_LIST, &assignments, "KEY[=VALUE]", "A label for it" },
        { 0 },
    };
    json_t *labels = json_object();
    g_autoptr(json_t) args = json_pack("{so}", "labels", labels);
    if (!command_parse(call, options, 1, 1, error) ||
        !args_set_text(args, "name", call->args[0], error))
        return false;
    for (; *assignments; assignments++) {
        const char *equals = strchrnul(*assignments, '=');
        g_autofree char *key = g_utf8_make_valid(*assignments, equals - *assignments);
        if (!args_set_text(labels, key, *equals ? equals + 1 : "", error))
            return false;
    }
    g_autoptr(json_t) network = client_call("POST", "/v1/networks", args, error);
    return report_result(call, network, "name");
}

static Table *new_network_table(void)
{
    return table_new("NAME", "SUBNET", "MEMBERS", "CREATED", NULL);
}

static void add_network_row(Table *table, const json_t *network)
{
    table_add(table, json_get_string(network, "name"));
    table_add(table, json_get_string(network, "subnet"));
    table_add_format(table, "%zu", json_array_size(json_object_get(network, "members")));
    table_add_time(table, json_get_string(network, "created"));
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "networks", "name", new_network_table, add_network_row };
    return report_listing(call, "/v1/networks", 0, &listing, error);
}

static bool run_inspect(Invocation *call, GError **error)
{
    g_autoptr(json_t) network = command_parse(call, NULL, 1, 1, error)
                                    ? call_network("GET", call->args[0], "", NULL, error)
                                    : NULL;
    if (network)
        print_json(network);
    return network != NULL;
}

static json_t *remove_one(const char *name, const json_t *args, GError **error)
{
    return call_network("DELETE", name, "", args, error);
}

static bool run_rm(Invocation *call, GError **error)
{
    const Option force = { "force", 'f', OPTION_FLAG, NULL, NULL, "Disconnect its members" };
    return report_each(call, remove_one, &force, "force", error);
}

/* Takes `args`. */
static bool change_member(Invocation *call, const char *suffix, json_t *args, GError **error)
{
    g_autoptr(json_t) owned = args;
    g_autoptr(json_t) network = args_set_text(owned, "sandbox", call->args[1], error)
                                    ? call_network("POST", call->args[0], suffix, owned, error)
                                    : NULL;
    if (network && call->json)
        print_json(network);
    return network != NULL;
}

static bool run_connect(Invocation *call, GError **error)
{
    const char *const *aliases = NULL;
    const Option options[] = {
        { "alias", 0, OPTION_LIST, &aliases, "NAME", "Another name for it in this network" },
        { 0 },
    };
    return command_parse(call, options, 2, 2, error) && check_aliases(aliases, error) &&
           change_member(call, "/connect", json_pack("{so}", "aliases", json_from_strings(aliases)),
                         error);
}

static bool run_disconnect(Invocation *call, GError **error)
{
    return command_parse(call, NULL, 2, 2, error) &&
           change_member(call, "/disconnect", json_object(), error);
}

static const Command *const subcommands[] = {
    &(const Command){ "create", "Make a network, and print its name", "[OPTIONS] NETWORK",
                      "kosa8 network create shop", run_create, .reports = true, .gated = true },
    &(const Command){ "ls", "List the networks", "[OPTIONS]", "kosa8 network ls", run_ls,
                      .reports = true },
    &(const Command){ "inspect", "Show a network and its members, as JSON", "NETWORK",
                      "kosa8 network inspect shop", run_inspect, .reports = true },
    &(const Command){ "connect", "Put a sandbox in a network", "[OPTIONS] NETWORK SANDBOX",
                      "kosa8 network connect shop postgres --alias db", run_connect,
                      .reports = true, .gated = true },
    &(const Command){ "disconnect", "Take a sandbox out of a network", "[OPTIONS] NETWORK SANDBOX",
                      "kosa8 network disconnect shop postgres", run_disconnect, .reports = true,
                      .gated = true },
    &(const Command){ "rm", "Remove networks", "[OPTIONS] NETWORK...", "kosa8 network rm shop",
                      run_rm, .reports = true, .gated = true },
    NULL,
};

const Command network_command = {
    .name = "network",
    .summary = "Let sandboxes reach each other by name",
    .usage = "COMMAND",
    .example = "kosa8 network create shop\nkosa8 run --network shop -- ping db",
    .subcommands = subcommands,
};
