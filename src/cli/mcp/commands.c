/* commands.c - `kosa8 mcp`, with its `ls` and `rm`. */
#include "cli/commands.h"

#include "cli/client.h"
#include "cli/mcp/mcp.h"
#include "cli/report.h"

static Table *new_table(void)
{
    return table_new("NAME", "STATE", "PINNED", "WITHHELD", "SANDBOX", "SOURCE", NULL);
}

static void add_row(Table *table, const json_t *server)
{
    table_add(table, json_get_string(server, "name"));
    table_add(table, json_get_string(server, "state"));
    table_add_format(table, "%d", (int)json_get_integer(server, "pinned", 0));
    table_add_format(table, "%d", (int)json_get_integer(server, "withheld", 0));
    table_add(table, json_get_string(server, "sandbox"));
    table_add(table, json_get_string(server, "source"));
}

static bool run_ls(Invocation *call, GError **error)
{
    static const Listing listing = { "servers", "name", new_table, add_row };
    return report_listing(call, "/v1/mcp/servers", 0, &listing, error);
}

/* The sandbox goes first, since that may be refused over unapplied work. */
static json_t *remove_server(const char *name, const json_t *args, GError **error)
{
    g_autoptr(json_t) servers = mcp_fetch_servers(error);
    g_autoptr(json_t) sandbox = mcp_fetch_sandbox(json_object_get(servers, name));
    g_autoptr(json_t) removed =
        sandbox ? client_call_sandbox("DELETE", json_get_string(sandbox, "name"), "", args, error)
                : NULL;
    g_autofree char *path = client_path("/v1/mcp/servers/%s", name);
    return servers && (removed || !sandbox) ? client_call("DELETE", path, NULL, error) : NULL;
}

static bool run_rm(Invocation *call, GError **error)
{
    static const Option force = { "force", 'f',
                                  .help = "Even if its workspace has unapplied work" };
    return report_each(call, remove_server, &force, "force", error);
}

static const Command ls_servers_command = {
    .name = "ls",
    .summary = "List the servers behind the gateway",
    .usage = "[OPTIONS]",
    .example = "kosa8 mcp ls",
    .run = run_ls,
    .reports = true,
};

static const Command rm_server_command = {
    .name = "rm",
    .summary = "Remove servers, with their sandboxes and pins",
    .usage = "[OPTIONS] SERVER...",
    .example = "kosa8 mcp rm files",
    .run = run_rm,
    .gated = true,
    .reports = true,
};

const Command mcp_command = {
    .name = "mcp",
    .summary = "Offer sandboxes and sandboxed MCP servers to agents, as tools",
    .usage = "COMMAND",
    .example = "kosa8 mcp add files --npm @modelcontextprotocol/server-filesystem -- /tmp\n"
               "kosa8 mcp serve",
    .subcommands = (const Command *const[]){ &mcp_serve_command, &mcp_add_command,
                                             &ls_servers_command, &rm_server_command,
                                             &mcp_pins_command, &mcp_approve_command, NULL },
};
