/* servers.c - looks up the servers behind the gateway. */
#include "cli/client.h"
#include "cli/mcp/mcp.h"
#include "mcp/record.h"

json_t *mcp_fetch_servers(GError **error)
{
    g_autoptr(json_t) listing = client_call("GET", "/v1/mcp/servers", NULL, error);
    json_t *servers = listing ? json_object() : NULL, *server;
    size_t i;
    json_array_foreach (json_object_get(listing, "servers"), i, server)
        json_object_set(servers, json_get_string(server, "name"), server);
    return servers;
}

json_t *mcp_fetch_sandbox(const json_t *server)
{
    const char *name = json_get_string(server, "sandbox");
    g_autoptr(json_t) sandbox = name ? client_call_sandbox("GET", name, "", NULL, NULL) : NULL;
    return json_equal(json_object_get(sandbox, "id"), json_object_get(server, "sandbox_id"))
               ? g_steal_pointer(&sandbox)
               : NULL;
}

bool mcp_check_servers(const char *const *names, GError **error)
{
    if (!names || !*names || (g_str_equal(*names, MCP_NATIVE_SERVER) && !names[1]))
        return true;
    g_autoptr(json_t) servers = mcp_fetch_servers(error);
    for (; servers && *names; names++)
        if (!json_object_get(servers, *names) && !g_str_equal(*names, MCP_NATIVE_SERVER))
            return fail(error, "server.not_found",
                        "there is no MCP server '%s'\n`kosa8 mcp ls` lists them, and "
                        "--mcp " MCP_NATIVE_SERVER " gives kosa8's own tools.",
                        *names);
    return servers != NULL;
}
